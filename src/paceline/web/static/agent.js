// Plays clips of one agent. The run records one only when asked, and is asked only while this part is on the screen.
// Decisions a second. Pictures start at real time, with Unity's default decision period, and numbers slowly enough to read.
const PICTURE_PACE = 10;
const LEAD_SECONDS = 2; // the next clip is asked for this long before the end of the one that plays
const ASK_AGAIN = 4000;
const LOOK_AGAIN = 400;

class AgentView {
  constructor(parts, run) {
    Object.assign(this, { parts, run, digest: "", clip: null, next: null, frame: 0, held: false, askedAt: 0, lookedAt: 0 });
    this.observer = new IntersectionObserver((seen) => (this.onScreen = seen.at(-1).isIntersecting));
    this.observer.observe(parts.agent);
    this.setPace();
    parts.pace.addEventListener("change", () => {
      this.paceChosen = true;
      this.setPace();
    });
    parts.hold.addEventListener("click", () => this.hold(!this.held));
    parts.frame.addEventListener("input", () => {
      this.hold(true);
      this.show(Number(parts.frame.value));
    });
  }

  follow(behavior, run) {
    if (behavior !== this.behavior) {
      Object.assign(this, { behavior, clip: null, next: null, askedAt: 0 });
      this.parts.senses.replaceChildren();
      this.parts.playback.hidden = true;
    }
    this.playing = ["training", "playing"].includes(run.state) && run.alive;
    this.parts.agent.hidden = !run.alive;
    if (!this.clip) setText(this.parts.caption, run.state === "paused" ? "The run is paused." : "Waiting for an agent to decide…");
  }

  close() {
    clearInterval(this.timer);
    this.observer.disconnect();
  }

  setPace() {
    clearInterval(this.timer);
    this.pace = Number(this.parts.pace.value);
    this.timer = setInterval(() => this.tick(), 1000 / this.pace);
  }

  hold(held) {
    this.held = held;
    setText(this.parts.hold, held ? "Play" : "Hold");
  }

  tick() {
    if (!this.onScreen || document.hidden || this.held) return;
    const left = this.clip ? this.clip.rewards.length - 1 - this.frame : 0;
    if (left) this.show(this.frame + 1);
    else if (this.next) this.begin();
    if (this.playing && !this.next && left < LEAD_SECONDS * this.pace && !this.looking && Date.now() > this.lookedAt + LOOK_AGAIN) this.look();
  }

  async look() {
    const { run, behavior } = this;
    this.looking = true;
    try {
      if (Date.now() > this.askedAt + ASK_AGAIN) {
        this.askedAt = Date.now();
        await request("api/command", { run }, { verb: "clip", name: behavior });
      }
      const { digest, clip } = await request("api/clip", { run, have: this.digest });
      this.digest = digest;
      for (const sensor of clip?.sensors.filter((sensor) => sensor.frames) ?? []) {
        sensor.image = Object.assign(new Image(), { src: sensor.frames });
        await sensor.image.decode();
      }
      if (clip?.behavior === this.behavior) Object.assign(this, { next: clip, askedAt: 0 });
    } catch (error) {
      if (error instanceof Refusal) setText(this.parts.caption, error.message); // the page reports a lost connection
    }
    Object.assign(this, { looking: false, lookedAt: Date.now() });
  }

  begin() {
    const clip = this.next;
    const count = clip.rewards.length;
    if (!this.clip) this.build(clip);
    Object.assign(this, { clip, next: null });
    this.parts.frame.max = count - 1;
    this.parts.playback.hidden = false;
    setText(this.parts.caption, `Agent ${clip.agent} in player ${clip.player}: ${plural(count, "decision")} in a row.`);
    this.show(0);
  }

  show(frame) {
    this.parts.frame.value = this.frame = frame;
    for (const paint of this.painters) paint(this.clip, frame);
  }

  // The elements stay from clip to clip, and only their contents change.
  build(first) {
    const groups = [];
    this.painters = [];
    const add = (title, note, [part, paint]) => {
      groups.push(element("div", part.tagName === "CANVAS" ? "camera" : "", element("h3", "", title, element("small", "", ` ${note}`)), part));
      this.painters.push(paint);
    };
    const sensors = first.sensors.map((sensor, index) => ({ ...sensor, index, size: sensor.shape.join("×") }));
    for (const { name, size, index } of sensors.filter((sensor) => sensor.image)) add(name, size, camera(name, index));
    if (first.continuous[0].length) add("Continuous actions", "", meters(first, (clip) => clip.continuous));
    if (first.branches.length) add("Discrete actions", "", choices(first.branches));
    add("Reward", "since the decision before", meters(first, (clip) => clip.rewards, () => ""));
    for (const { name, size, index, values, shape } of sensors.filter((sensor) => sensor.values?.[0].length)) {
      const label = shape.length > 1 ? (at) => `${Math.floor(at / shape[1])},${at % shape[1]}` : String;
      const cut = values[0].length < shape.reduce((a, b) => a * b) ? `, the first ${values[0].length} values` : "";
      add(name, size + cut, meters(first, (clip) => clip.sensors[index].values, label));
    }
    this.parts.senses.replaceChildren(...groups);
    if (!this.paceChosen && sensors.some((sensor) => sensor.image)) this.parts.pace.value = PICTURE_PACE;
    this.setPace();
  }
}

// Each of these returns an element, and a function that paints one decision of a clip in it.
function camera(name, index) {
  const canvas = Object.assign(element("canvas"), { role: "img", ariaLabel: `What ${name} sees` });
  return [canvas, (clip, frame) => {
    const { image } = clip.sensors[index];
    Object.assign(canvas, { width: image.width, height: image.height / clip.rewards.length });
    canvas.getContext("2d").drawImage(image, 0, -frame * canvas.height);
  }];
}

// A bar from the middle for each value. A bar's full length is 1, or the largest size that its value has had.
function meters(first, rows, label = String) {
  const cells = rows(first)[0].map((_, at) => ({ at, scale: 1, bar: element("i"), text: new Text() }));
  const grid = element("div", "meters", ...cells.map(({ at, bar, text }) => element("div", "", bar, element("small", "", label(at)), element("span", "", text))));
  return [grid, (clip, frame) => cells.forEach((cell) => {
    const value = rows(clip)[frame][cell.at];
    cell.scale = Math.max(cell.scale, Math.abs(value));
    const reach = Math.round(50 * value / cell.scale); // percent
    cell.bar.style.inset = `0 ${50 - Math.max(reach, 0)}% 0 ${50 + Math.min(reach, 0)}%`;
    cell.text.data = Math.abs(value) >= 1000 ? short(value) : value && Math.abs(value) < 0.001 ? value.toExponential(0) : value.toFixed(Math.abs(value) < 10 ? 3 : 1);
  })];
}

function choices(branches) {
  const rows = branches.map((size) => Array.from({ length: size <= 16 ? size : 1 }, (_, at) => element("span", "", String(at))));
  const list = element("div", "choices", ...rows.map((row, branch) => element("div", "", element("small", "", `Branch ${branch}`), ...row)));
  return [list, (clip, frame) => rows.forEach((row, branch) => {
    const chosen = clip.discrete[frame][branch];
    if (row.length === 1) setText(row[0], String(chosen));
    row.forEach((cell, at) => (cell.ariaCurrent = row.length === 1 || at === chosen));
  })];
}
