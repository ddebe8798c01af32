"use strict";
// Lines or bars over evenly spaced positions. The pointer and the arrow keys move a cursor, and
// the caption reads out the values under it.

const PLOT = { height: 230, left: 58, right: 14, top: 10, bottom: 24 };

// `series` is [{name, values, colour?}], and `labels` names each position. Returns a function that
// moves the cursor. `pick`, if given, hears of a click or of Enter.
function drawChart(host, { title, labels, series, bars = false, format = whole, tickFormat = brief, pick }) {
  const svg = shape("svg", { height: PLOT.height, tabindex: 0, role: "img", "aria-label": title });
  const caption = element("figcaption", { "aria-live": "polite" });
  const cursor = shape("line", { class: "cursor", y1: PLOT.top, y2: PLOT.height - PLOT.bottom });
  const ticks = ticksFor(series.flatMap((line) => line.values));
  const [low, high] = [ticks[0], ticks.at(-1)];
  const span = PLOT.height - PLOT.top - PLOT.bottom;
  const y = (value) => PLOT.top + (span * (high - value)) / (high - low);
  const step = () => (svg.clientWidth - PLOT.left - PLOT.right) / labels.length;
  let x = () => 0;
  let current = labels.length - 1;

  function point(at) {
    current = Math.min(Math.max(at, 0), labels.length - 1);
    filled(cursor, { x1: x(current), x2: x(current) }, []);
    const reading = (line, index) =>
      element("span", { class: bars ? null : `series-${line.colour ?? index}` },
        `${bars ? "" : "● "}${line.name} `, element("b", {}, format(line.values[current])));
    caption.replaceChildren(element("b", {}, labels[current]), ...series.map(reading));
  }

  function draw() {
    const width = step();
    if (width <= 0) return; // hidden
    x = (at) => PLOT.left + width * (at + 0.5);
    const right = PLOT.left + width * labels.length;
    const every = Math.ceil(120 / width);
    const axes = shape("g", {},
      ticks.flatMap((tick) => [
        shape("line", { class: "grid", x1: PLOT.left, x2: right, y1: y(tick), y2: y(tick) }),
        shape("text", { x: PLOT.left - 8, y: y(tick) + 4, "text-anchor": "end" }, tickFormat(tick)),
      ]),
      labels.map((label, at) => at % every === 0 && x(at) < right - 30 &&
        shape("text", { x: x(at), y: PLOT.height - 6, "text-anchor": "middle" }, label)));
    const marks = series.map(({ values, colour }, index) =>
      bars ? barsOf(values, x, y, Math.min(width * 0.7, 48)) : lineOf(values, x, y, colour ?? index));
    svg.replaceChildren(axes, ...marks, cursor);
    point(current);
  }

  const under = (event) =>
    Math.floor((event.clientX - svg.getBoundingClientRect().left - PLOT.left) / step());
  filled(svg, {
    pointermove: (event) => point(under(event)),
    click: (event) => { point(under(event)); pick?.(current); },
    keydown: (event) => {
      const moves = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: Infinity };
      if (event.key === "Enter") pick?.(current);
      if (!(event.key in moves)) return;
      event.preventDefault();
      point(moves[event.key]);
    },
  }, []);
  host.replaceChildren(element("figure", { class: "chart" }, svg, caption));
  draw();
  new ResizeObserver(draw).observe(svg);
  return point;
}

function lineOf(values, x, y, colour) {
  const points = values.map((value, at) => `${x(at).toFixed(1)},${y(value).toFixed(1)}`);
  const dots = values.length <= 40 ? values : [];
  return shape("g", { class: `series-${colour}` },
    shape("polyline", { points: points.join(" ") }),
    dots.map((value, at) => shape("circle", { cx: x(at), cy: y(value), r: 2.5 })));
}

function barsOf(values, x, y, width) {
  return shape("g", {}, values.map((value, at) => shape("rect", {
    class: value < 0 ? "bad" : "series-3",
    x: x(at) - width / 2,
    y: Math.min(y(value), y(0)),
    width,
    height: Math.abs(y(value) - y(0)),
  })));
}

// Round values that cover the data, and zero.
function ticksFor(values) {
  const low = values.reduce((a, b) => Math.min(a, b), 0);
  const high = values.reduce((a, b) => Math.max(a, b), 0) || (low ? 0 : 4);
  const rough = (high - low) / 5;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const gap = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const first = Math.floor(low / gap);
  return Array.from({ length: Math.ceil(high / gap) - first + 1 }, (_, at) => (first + at) * gap);
}
