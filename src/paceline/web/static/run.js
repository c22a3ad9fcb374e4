// The page of one run. The server sends only the parts that have changed.
const LOG_LINES = 300;
const REPLY_TIME = 8000;

class RunView {
  constructor(id, behavior) {
    const parts = mount("run");
    Object.assign(this, { id, behavior, parts, data: {}, digests: {}, logCursor: "" });
    Object.assign(this, { curves: new Curves(parts), agent: new AgentView(parts, id) });
    setText(parts.name, id);
    document.title = `${id} · Paceline`;
    parts.save.addEventListener("click", () => this.send({ verb: "save" }));
    parts.pause.addEventListener("click", () => this.send({ verb: this.data.run.state === "paused" ? "resume" : "pause" }));
    this.confirm(parts.stop, parts.stopping, () => ({ verb: "stop" }));
    this.confirm(parts.extend, parts.extending, (fields) => ({ verb: "extend", value: fields.get("steps") }));
    parts.set.addEventListener("submit", (event) => {
      event.preventDefault();
      this.send({ verb: "set", ...Object.fromEntries(new FormData(parts.set)) });
    });
  }

  fetch() {
    const have = Object.values(this.digests).join();
    return request("api/run", { run: this.id, behavior: this.behavior, have, curves: this.curves.cursor, log: this.logCursor });
  }

  show({ behavior, parts, curves, log }) {
    const wasAlive = this.data.run?.alive;
    for (const [name, [digest, value]] of Object.entries(parts)) [this.digests[name], this.data[name]] = [digest, value];
    this.behavior = behavior;
    this.parts.body.hidden = false;
    this.showRun(this.data.run);
    if (parts.seconds) this.showSeconds(this.data.seconds);
    if (parts.players) this.showPlayers(this.data.players);
    if (parts.parameters || wasAlive !== this.data.run.alive) this.showParameters(this.data.parameters, this.data.run.alive);
    if (parts.findings) this.showFindings(this.data.findings);
    if (parts.changes) this.showChanges(this.data.changes);
    if (parts.models) this.showModels(this.data.models);
    const marks = this.data.changes.filter((change) => Object.hasOwn(change.steps, behavior));
    this.curves.add(curves, marks.map((change) => ({ x: change.steps[behavior], text: change.text })), this.data.run.state === "training");
    this.agent.follow(behavior, this.data.run);
    this.showLog(log);
    this.parts.machine.hidden = !this.parts.machine.textContent.trim();
  }

  refuse(message) {
    setText(this.parts.error, message);
    this.parts.error.hidden = false;
    this.parts.buttons.hidden = true;
  }

  close() {
    this.curves.close();
    this.agent.close();
  }

  confirm(button, dialog, command) {
    button.addEventListener("click", () => dialog.showModal());
    dialog.addEventListener("submit", (event) => event.submitter.value === "yes" && this.send(command(new FormData(event.target))));
  }

  async send(command) {
    const { reply } = this.parts;
    const say = (text, kind) => {
      const dismiss = Object.assign(element("button", "", "×"), { ariaLabel: "Dismiss", onclick: () => reply.replaceChildren() });
      reply.replaceChildren(element("div", kind, element("span", "", text), dismiss));
    };
    if (this.sending === command.verb) return; // a double click
    this.sending = command.verb;
    clearTimeout(this.replyTimer);
    say("Waiting for the run…", "");
    try {
      say((await request("api/command", { run: this.id }, command)).message, "");
      this.replyTimer = setTimeout(() => reply.replaceChildren(), REPLY_TIME);
    } catch (error) {
      say(error instanceof Refusal ? error.message : "The connection was lost, so the run may not have got the command.", "refused");
      delete this.digests.parameters; // so that a lesson's menu goes back
    }
    await poll();
    this.sending = null;
  }

  showRun(run) {
    const { state, buttons, pause, save, extend, error, tiles, progress, behaviors } = this.parts;
    setText(state, run.state);
    state.className = `state ${run.state}`;
    buttons.hidden = !run.alive;
    setText(pause, run.state === "paused" ? "Resume" : "Pause");
    pause.className = run.state === "paused" ? "primary" : "";
    save.hidden = run.state === "playing";
    extend.hidden = !run.behaviors.some((behavior) => behavior.max_steps);
    const crash = "The trainer ended without saving: it was killed, or its machine went down. --resume continues from its last checkpoint.";
    setText(error, run.error ?? (run.state === "crashed" ? crash : ""));
    error.hidden = !error.textContent;

    const names = run.behaviors.map((behavior) => behavior.name);
    behaviors.hidden = names.length < 2;
    if (JSON.stringify([names, this.behavior]) !== this.shownNames) {
      this.shownNames = JSON.stringify([names, this.behavior]);
      refill(behaviors, ...names.map((name) => Object.assign(keyed(element("a", "", name), name), {
        href: link({ run: this.id, behavior: name }), ariaCurrent: name === this.behavior,
      })));
    }

    const own = run.behaviors.find((behavior) => behavior.name === this.behavior);
    const done = own ? share(own) : null;
    const figures = !own ? [["Progress", run.alive ? "Waiting for the game" : "Nothing was trained"]] : [
      [`Steps of ${own.name}`, number(own.step), done === null ? "" : `${Math.floor(100 * done)}% of ${number(own.max_steps)}`],
      ["Reward", number(own.reward), "in the latest summary"],
      own.elo !== null && ["ELO", number(own.elo)],
      run.alive && ["Steps a second", run.state === "paused" ? "-" : number(own.steps_per_second)],
      own.seconds_left !== null && ["Time left", duration(own.seconds_left), run.state === "paused" ? "once resumed" : `until ${moment(Date.now() / 1000 + own.seconds_left)}`],
      run.changed && ["Last trained", moment(run.changed), run.trainer],
    ];
    if (JSON.stringify(figures) !== this.shownFigures) {
      this.shownFigures = JSON.stringify(figures);
      refill(tiles, ...figures.filter(Boolean).map(([name, value, note]) => element("div", "", element("dt", "", name), element("dd", "", value, element("small", "", note ?? "")))));
    }
    Object.assign(progress, { hidden: done === null, value: done ?? 0 });
  }

  showSeconds(seconds) {
    const total = Object.values(seconds).reduce((a, b) => a + b, 0);
    const parts = Object.entries(seconds).map(([name, spent]) => [name, 100 * spent / total]);
    const slices = parts.map(([name, percent]) => Object.assign(element("span", name), { style: `width: ${percent}%` }));
    const keys = parts.map(([name, percent]) => element("span", "part", element("i", name), `${name} ${percent.toFixed(0)}%`));
    refill(this.parts.seconds, ...(total ? [element("h2", "", "Where the time goes"), element("div", "bar", ...slices), element("p", "keys", ...keys)] : []));
  }

  showPlayers(players) {
    const rows = players.map((player) => [seriesName(player.number, `Player ${player.number}`), bytes(player.memory_bytes), String(player.restarts)]);
    const list = table(["Player", "Memory", "Restarts"], rows);
    const sum = (key) => players.reduce((total, player) => total + player[key], 0);
    const summary = `${players.length} players, with ${bytes(sum("memory_bytes"))} and ${plural(sum("restarts"), "restart")}`;
    refill(this.parts.players, ...(rows.length ? [element("h2", "", "Players"), rows.length > MOST_PLAYERS ? folded(summary, list) : list] : []));
  }

  showParameters(parameters, alive) {
    const lesson = ({ name, lesson, lessons }) => {
      if (lessons.length < 2) return "";
      if (!alive) return lesson === null ? "" : `${lesson}: ${lessons[lesson]}`;
      const menu = keyed(element("select", "", ...lessons.map((title, at) => new Option(`${at}: ${title}`, at, false, at === lesson))), `menu ${name}`);
      if (lesson === null) menu.selectedIndex = -1;
      menu.ariaLabel = `Lesson of ${name}`;
      const form = element("form", "fields", menu, Object.assign(keyed(element("button", "", "Go"), `go ${name}`), { ariaLabel: `Go to this lesson of ${name}` }));
      form.addEventListener("submit", (event) => {
        event.preventDefault();
        this.send({ verb: "lesson", name, value: menu.value });
      });
      return form;
    };
    const rows = parameters.map((parameter) => [parameter.name, parameter.value, lesson(parameter)]);
    refill(this.parts.parameters, rows.length && table(["Name", "Value", rows.some((row) => row[2]) ? "Lesson" : ""], rows));
    refill(this.parts.names, ...parameters.map((parameter) => new Option("", parameter.name)));
    this.parts.set.hidden = !alive;
    this.parts.environment.hidden = !alive && !rows.length;
  }

  showFindings(findings) {
    const item = (finding) => element("li", finding.level, element("code", "", finding.code), ` ${finding.message}`, element("small", "", finding.behavior ? ` ${finding.behavior}, step ${number(finding.step)}` : ""));
    const [warnings, notes] = ["warning", "note"].map((level) => findings.filter((finding) => finding.level === level).map(item));
    this.parts.findings.hidden = !findings.length;
    refill(
      this.parts.findings,
      warnings.length && element("h2", "", "Findings"),
      warnings.length && element("ul", "findings", ...warnings),
      notes.length && folded(`${warnings.length ? "" : "No warnings, and "}${plural(notes.length, "note")}`, element("ul", "findings", ...notes)),
    );
  }

  showChanges(changes) {
    const rows = changes.map((change) => [moment(change.time), number(Object.values(change.steps)[0]), change.text]).reverse();
    const list = table(["Time", "Step", "Change"], rows);
    refill(this.parts.changes, ...(rows.length ? [element("h2", "", "Changes"), rows.length > 6 ? folded(plural(rows.length, "change"), list) : list] : []));
  }

  showModels(models) {
    const row = ({ name, bytes: size, time }) => [
      Object.assign(keyed(element("a", "", name.split("/").at(-1)), name), { href: address("api/model", { run: this.id, name }), download: "" }),
      bytes(size), moment(time),
    ];
    const [main, numbered] = [false, true].map((inner) => models.filter((model) => model.name.includes("/") === inner).map(row));
    const heads = ["File", "Size", "Saved"];
    refill(
      this.parts.models,
      element("h2", "", "Models"),
      !models.length && element("p", "note", "None has been saved yet."),
      main.length && table(heads, main),
      numbered.length && folded(plural(numbered.length, "checkpoint"), table(heads, numbered)),
    );
  }

  showLog({ cursor, whole, text }) {
    const { log, logs } = this.parts;
    const atEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
    this.logCursor = cursor;
    if (whole) log.replaceChildren();
    for (const line of text.split("\n").slice(0, -1)) {
      log.append(element("div", /^\S+ \S+ \[(WARNING|ERROR)\]/.test(line) ? "warning" : "", line));
    }
    while (log.children.length > LOG_LINES && atEnd) log.firstChild.remove();
    logs.hidden = !log.children.length;
    if (atEnd && text) log.scrollTop = log.scrollHeight;
  }
}
