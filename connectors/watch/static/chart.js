import { card, html } from "./dom.js";

const HEIGHT = 112;
const colour = (name) => () => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("sv");

// `lines` holds [field, label, colour] for each line.
export function chart(title, format, lines) {
  const area = html("div", { class: "chart" });
  const axis = {
    stroke: colour("faint"),
    grid: { stroke: colour("line"), width: 1 },
    ticks: { show: false },
  };
  const plot = new uPlot(
    {
      width: 0,
      height: HEIGHT,
      padding: [8, 24, 0, 0],
      cursor: { y: false, drag: { x: false }, sync: { key: "time" } },
      scales: { y: { range: (_, low, high) => [0, high * 1.1 || 1] } },
      axes: [
        { ...axis, size: 22, space: 90, values: (_, ticks) => ticks.map(clock) },
        { ...axis, size: 62, space: 24, values: (_, ticks) => ticks.map(format) },
      ],
      series: [
        {},
        ...lines.map(([, label, tone]) => ({
          label,
          stroke: colour(tone),
          width: 1.6,
          points: { size: 3 },
          // Without a cursor, the legend shows the latest value.
          value: (self, value, line, at) => format(at == null ? self.data[line]?.at(-1) : value),
        })),
      ],
    },
    [[], ...lines.map(() => [])],
    area,
  );
  const watcher = new ResizeObserver(() =>
    plot.setSize({ width: area.clientWidth, height: HEIGHT }),
  );
  watcher.observe(area);
  return {
    node: card(title, area),
    show(points) {
      const fields = ["time", ...lines.map(([field]) => field)];
      plot.setData(fields.map((field) => points.map((point) => point[field])));
      plot.setLegend({ idx: plot.cursor.idx });
    },
    close() {
      watcher.disconnect();
      plot.destroy();
    },
  };
}
