// One behavior's curves. The server sends each point once.
const LEADING = {
  "Self-play/ELO": "ELO",
  "Environment/Cumulative Reward": "Reward",
  "Environment/Group Cumulative Reward": "Group reward",
  "Environment/Episode Length": "Episode length",
};
const MEMORY = "Players/Memory (MiB)/";
const LESSON = "Environment/Lesson Number/";
const MOST_POINTS = 900; // past this, the server is asked for the whole curve again, which it thins out
const MOST_PLAYERS = 8; // in the chart of memory: the largest
const REDRAW_TIME = 10000; // milliseconds between two redraws for new points, which can take the run's own cores

class Curves {
  constructor(parts) {
    Object.assign(this, { parts, cursor: "", lines: new Map(), charts: new Map(), marks: [], drawnAt: 0 });
  }

  add({ cursor, whole, lines }, marks, training) {
    const remarked = JSON.stringify(marks) !== JSON.stringify(this.marks);
    Object.assign(this, { cursor, marks });
    if (whole) this.lines.clear();
    for (const [tag, [x, y]] of Object.entries(lines)) {
      const old = this.lines.get(tag) ?? { x: [], y: [] };
      this.lines.set(tag, { x: old.x.concat(x), y: old.y.concat(y) });
      if (old.x.length + x.length > MOST_POINTS) this.cursor = "";
    }
    this.outdated ||= Object.keys(lines).length > 0;
    const due = !training || this.lines.size !== this.drawnLines || Date.now() > this.drawnAt + REDRAW_TIME;
    if (whole || remarked || (this.outdated && due)) this.draw();
  }

  draw() {
    const { parts, lines } = this;
    Object.assign(this, { outdated: false, drawnAt: Date.now(), drawnLines: lines.size });
    const single = (tag) => [{ series: 0, name: LEADING[tag] ?? tag.split("/").at(-1), ...lines.get(tag) }];
    const tags = [...lines.keys()].sort();
    const leading = Object.keys(LEADING).filter((tag) => lines.has(tag)).slice(0, 2);
    const players = tags
      .filter((tag) => tag.startsWith(MEMORY))
      .sort((a, b) => lines.get(b).y.at(-1) - lines.get(a).y.at(-1))
      .slice(0, MOST_PLAYERS)
      .map((tag) => ({ series: Number(tag.slice(MEMORY.length)) || 0, name: `Player ${tag.slice(MEMORY.length)}`, ...lines.get(tag) }))
      .sort((a, b) => a.series - b.series);
    const others = tags.filter((tag) => !leading.includes(tag) && !tag.startsWith(MEMORY) && (!tag.startsWith(LESSON) || lines.get(tag).y.some(Boolean)));
    const wanted = [
      ...leading.map((tag) => [tag, parts.leading, LEADING[tag], single(tag)]),
      ...(players.length ? [[MEMORY, parts.memory, "Memory of each player, in MiB", players]] : []),
      ...others.map((tag) => [tag, parts.charts, tag, single(tag)]),
    ];
    for (const [key, chart] of this.charts) {
      if (!wanted.some(([own, place]) => own === key && place.contains(chart.plot))) this.remove(key);
    }
    let before = null;
    for (const [key, place, title, own] of wanted) {
      const data = { title, unit: "steps", lines: own, stairs: key.startsWith(LESSON), marks: this.marks };
      if (this.charts.has(key)) this.charts.get(key).update(data);
      else {
        const plot = element("div", "plot");
        const figure = element("figure", "", element("figcaption", "", element("b", "", title), place === parts.charts ? "" : " by steps"), plot);
        before?.parentElement === place ? before.after(figure) : place.prepend(figure);
        this.charts.set(key, new Chart(plot, data));
      }
      before = this.charts.get(key).plot.parentElement;
    }
    parts["no-curves"].hidden = leading.length > 0;
    setText(parts["no-curves"], lines.size ? "No episode has ended yet." : "The curves begin with the first summary.");
    parts.more.hidden = !others.length;
  }

  remove(key) {
    this.charts.get(key).remove();
    this.charts.get(key).plot.parentElement.remove();
    this.charts.delete(key);
  }

  close() {
    for (const key of this.charts.keys()) this.remove(key);
  }
}
