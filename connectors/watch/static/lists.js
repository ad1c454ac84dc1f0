// Peers or channels, a page at a time. The driver searches and sorts, so any number stays quick.

import { latestOnly } from "./api.js";
import { fill, html, linkTo, moment, number, problem, state, table } from "./dom.js";

const COLUMNS = {
  peer: {
    Peer: (row) => linkTo("peer", row.name),
    State: (row) => state(row.state),
    Protocols: (row) => row.protocols.join(", "),
    "Links up": (row) => `${row.links_up} of ${row.links}`,
    Messages: (row) => row.messages,
    Behind: (row) => row.behind,
    "Last change": (row) => moment(row.time),
  },
  channel: {
    Channel: (row) => linkTo("channel", row.name),
    Sync: (row) => state(row.state),
    "Complete members": (row) => `${row.complete_members} of ${row.members}`,
    Messages: (row) => row.messages,
    Missing: (row) => row.behind,
    Lost: (row) => row.lost,
    Unacknowledged: (row) => row.unacknowledged,
    "Repairs pending": (row) => row.pending_requests,
  },
};

export function listPage(kind) {
  let start = 0;
  const turnTo = (row) => () => {
    start = Math.max(0, row);
    refresh();
  };
  const search = html("input", {
    type: "search",
    placeholder: `Find a ${kind}`,
    "aria-label": `Find a ${kind}`,
    oninput: turnTo(0),
  });
  const [back, next] = [html("button", {}, "Previous"), html("button", {}, "Next")];
  const [range, body] = [html("span", { class: "faint" }), html("div")];

  const load = latestOnly(
    ({ total, page, rows }) => {
      const cells = rows.map((row) => Object.values(COLUMNS[kind]).map((cell) => cell(row)));
      fill(body, table(Object.keys(COLUMNS[kind]), cells, `No ${kind}s here.`));
      fill(
        range,
        rows.length
          ? `${number(start + 1)}–${number(start + rows.length)} of ${number(total)}`
          : "",
      );
      Object.assign(back, { disabled: !start, onclick: turnTo(start - page) });
      Object.assign(next, { disabled: start + page >= total, onclick: turnTo(start + page) });
    },
    (error) => fill(body, problem(error)),
  );
  const refresh = () => load("list", { kind, search: search.value.trim(), start });

  const bar = html("div", { class: "bar" }, search, range, back, next);
  return { nodes: [html("section", { class: "card" }, bar, body)], refresh };
}
