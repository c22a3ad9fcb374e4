// Draws the charts of views/charts.py with BokehJS. The report and the live page both load this file.
const darkMode = matchMedia("(prefers-color-scheme: dark)");
const DASHES = [[], [8, 5], [2, 4]];
// Charts are drawn one at a time, so that the first shows soon. BokehJS may load after this file.
let drawing = new Promise((loaded) => addEventListener("load", loaded)).then(() => Bokeh.logger.set_level("warn"));

// Strings become text nodes, so a name can never be read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// About four significant digits, as core/wording.py's `number`.
function number(value) {
  if (value === null || value === undefined) return "-";
  const size = Math.abs(value);
  if (size >= 1e12 || (size && size < 1e-4)) return Number(value.toPrecision(4)).toExponential();
  return value.toLocaleString("en", size >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 });
}

// With a suffix, as in 250k and 1.5M.
function short(value, digits = 3) {
  const [size, letter] = [[1e9, "G"], [1e6, "M"], [1e3, "k"]].find(([size]) => Math.abs(value) >= size) ?? [1, ""];
  return Math.abs(value) >= 1e12 ? number(value) : Number((value / size).toPrecision(digits)) + letter;
}

function seriesName(series, name) {
  return element("span", `name s${series % 8} d${Math.floor(series / 8) % 3}`, element("i"), element("bdi", "", name));
}

function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function tickLabels(ticks) {
  const large = ticks.some((tick) => Math.abs(tick) >= 10000);
  const label = (tick) => (large ? short(tick, 6) : tick.toLocaleString("en", { maximumSignificantDigits: 6 }));
  return ticks.map((tick) => (large || Math.abs(tick) >= 1e-4 ? label(tick) : number(tick + 0)));
}

// A chart in a `.plot` element. It is drawn once the element is near the screen, since each one takes a while.
class Chart {
  constructor(plot, data) {
    Object.assign(this, { plot, data, hidden: new Set(), at: null });
    this.canvas = element("div", "canvas");
    this.cursor = element("div", "cursor");
    this.readout = element("div", "readout");
    this.readout.role = "status";
    plot.append(this.canvas);
    Object.assign(plot, { chart: this, tabIndex: 0, role: "group" });
    plot.ariaLabel = `Chart of ${data.title}. The arrow keys read its values.`;
    plot.addEventListener("pointermove", (event) => this.point(event));
    plot.addEventListener("pointerdown", (event) => this.point(event));
    plot.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && this.read(null));
    plot.addEventListener("blur", () => this.read(null));
    plot.addEventListener("keydown", (event) => this.press(event));
    this.restyle = () => this.figure && this.draw();
    darkMode.addEventListener("change", this.restyle);
    this.observer = new IntersectionObserver((seen) => (this.near = seen.at(-1).isIntersecting) && this.show(), { rootMargin: "300px" });
    this.observer.observe(plot);
  }

  show() {
    if (this.outdated) this.update(this.outdated);
    return (drawing = drawing.then(() => this.create()).catch(reportError).then(() => new Promise((next) => setTimeout(next))));
  }

  async create() {
    if (this.figure || !this.plot.isConnected) return;
    this.figure = Bokeh.Plotting.figure({
      sizing_mode: "stretch_both", tools: [], toolbar_location: null, context_menu: null,
      x_range: new Bokeh.Range1d(), y_range: new Bokeh.Range1d(), min_border_left: 48, min_border_right: 18, min_border_top: 10,
      background_fill_color: null, border_fill_color: null, outline_line_color: null,
    });
    for (const axis of [...this.figure.xaxes, ...this.figure.yaxes]) {
      axis.setv({
        formatter: Object.assign(new Bokeh.BasicTickFormatter(), { doFormat: tickLabels }), axis_line_color: null, major_tick_line_color: null, minor_tick_line_color: null,
        major_tick_out: 0, major_label_text_font: getComputedStyle(this.plot).fontFamily, major_label_text_font_size: "12px",
      });
      axis.ticker.setv({ desired_num_ticks: 4, min_interval: axis === this.figure.yaxes[0] && this.data.stairs ? 1 : 0 });
    }
    this.figure.xgrid.visible = false;
    this.draw();
    this.view = await Bokeh.Plotting.show(this.figure, this.canvas);
    this.plot.dataset.drawn = "";
  }

  // Show other data, once the chart is near the screen. With the same series as before, only the points are replaced.
  update(data) {
    this.outdated = this.figure && !this.near ? data : null;
    if (this.outdated || JSON.stringify(data) === JSON.stringify(this.data)) return;
    const same = data.lines.map((line) => line.series).join() === this.data.lines.map((line) => line.series).join();
    this.data = data;
    if (this.figure) same ? this.fill() : this.draw();
  }

  toggle(series, visible) {
    visible ? this.hidden.delete(series) : this.hidden.add(series);
    if (this.figure) this.fill();
  }

  remove() {
    darkMode.removeEventListener("change", this.restyle);
    this.observer.disconnect();
    this.view?.remove();
  }

  draw() {
    const { figure } = this;
    const [x, y] = [{ field: "x" }, { field: "y" }];
    for (const axis of [...figure.xaxes, ...figure.yaxes]) axis.major_label_text_color = colour("soft");
    figure.ygrid.grid_line_color = colour("rule");
    figure.renderers = [];
    this.marks = new Bokeh.ColumnDataSource({ data: { x: [] } });
    figure.vspan(x, { source: this.marks, line_color: colour("soft"), line_dash: { value: [3, 3] } });
    this.drawn = this.data.lines.map((line) => {
      const source = new Bokeh.ColumnDataSource({ data: { x: [], y: [], low: [], high: [] } });
      const color = colour(`c${line.series % 8}`);
      const stroke = { x, y, source, color, line_width: 2, line_join: "round", line_dash: DASHES[Math.floor(line.series / 8) % 3] };
      const last = new Bokeh.ColumnDataSource({ data: { x: [], y: [] } }); // a dot, so that a single point shows
      const glyphs = [
        line.low && figure.varea({ x, y1: { field: "low" }, y2: { field: "high" }, source, fill_color: color, fill_alpha: 0.18 }),
        this.data.stairs ? figure.step({ ...stroke, mode: "after" }) : figure.line(stroke),
        figure.scatter({ x, y, source: last, color, size: 5, level: "annotation" }),
      ];
      return { source, last, glyphs: glyphs.filter(Boolean) };
    });
    this.fill();
  }

  fill() {
    this.data.lines.forEach((line, index) => {
      const { source, last, glyphs } = this.drawn[index];
      source.data = { x: line.x, y: line.y, low: line.low ?? line.y, high: line.high ?? line.y };
      last.data = { x: line.x.slice(-1), y: line.y.slice(-1) };
      for (const glyph of glyphs) glyph.visible = !this.hidden.has(line.series);
    });
    const marks = this.data.marks.map((mark) => mark.x);
    this.marks.data = { x: marks };
    const values = this.visible().flatMap((line) => [...(line.low ?? line.y), ...(line.high ?? [])]);
    if (!values.length) return;
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const flat = high - low <= 1e-4 * Math.max(-low, high);
    const padding = flat ? (this.data.stairs || !high ? 1 : Math.abs(high) / 10) : (high - low) / 16;
    this.figure.y_range.setv({ start: low - padding, end: high + padding });
    this.figure.x_range.setv({ start: 0, end: Math.max(...this.visible().map((line) => line.x.at(-1)), ...marks) || 1 });
  }

  visible() {
    return this.data.lines.filter((line) => !this.hidden.has(line.series));
  }

  point(event) {
    if (this.view) this.read(this.view.frame.x_scale.invert(event.clientX - this.plot.getBoundingClientRect().left));
  }

  press(event) {
    const end = this.figure?.x_range.end;
    const from = this.at ?? end;
    const to = { ArrowLeft: from - end / 40, ArrowRight: from + end / 40, Home: 0, End: end, Escape: null }[event.key];
    if (to === undefined || !this.view) return;
    event.preventDefault();
    this.read(to);
  }

  // Show each line's value at x, and the marks near it. null hides them.
  read(x) {
    if (x === null) {
      this.at = null;
      return [this.cursor, this.readout].forEach((part) => part.remove());
    }
    const { end } = this.figure.x_range;
    const start = Math.min(...this.visible().map((line) => line.x[0]), ...this.data.marks.map((mark) => mark.x), end);
    this.at = x = Math.min(Math.max(x, start), end);
    const rows = this.visible()
      .map((line) => [line, valueAt(line, x, this.data.stairs)])
      .filter(([, value]) => value !== null)
      .sort((a, b) => b[1] - a[1])
      .map(([line, value]) => element("div", "", element("b", "", number(value)), seriesName(line.series, line.name)));
    const marks = this.data.marks.filter((mark) => Math.abs(mark.x - x) <= end / 40).map((mark) => element("div", "mark", mark.text));
    this.readout.replaceChildren(element("small", "", `${short(x)} ${this.data.unit}`), ...rows, ...marks);
    this.cursor.style.left = `${this.view.frame.x_scale.compute(x)}px`;
    this.readout.classList.toggle("left", x > end / 2);
    if (!this.readout.isConnected) this.plot.append(this.cursor, this.readout);
  }
}

// A line's value at x, or null where the line does not reach.
function valueAt(line, x, stairs) {
  const after = line.x.findIndex((own) => own >= x);
  if (line.x[after] === x) return line.y[after];
  if (after < 1) return null;
  const share = stairs ? 0 : (x - line.x[after - 1]) / (line.x[after] - line.x[after - 1]);
  return line.y[after - 1] + share * (line.y[after] - line.y[after - 1]);
}
