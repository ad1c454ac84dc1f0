import { get } from "./api.js";
import { card, fill, html, linkTo, moment, number, problem, table } from "./dom.js";

const SHOWN_CHARACTERS = 200;

export function deadPage() {
  const [reasons, letters] = [html("div"), html("div", { id: "letters" })];
  const hint = html(
    "p",
    { class: "faint" },
    "To send one again: ",
    html("code", {}, "peerloom dead ID --resubmit"),
  );
  let counted;
  return {
    nodes: [card("Dead letters by reason", reasons), card("Newest", letters, hint)],
    async refresh(top) {
      const counts = Object.entries(top.dead).sort((a, b) => b[1] - a[1]);
      fill(reasons, table(["Reason", "Letters"], counts));
      const now = JSON.stringify(counts);
      if (now === counted) return;
      try {
        fill(
          letters,
          table(["Id", "Time", "At", "Reason", "Message", "Record"], (await get("dead")).map(row)),
        );
        counted = now;
      } catch (error) {
        fill(letters, problem(error));
      }
    },
  };
}

function row(letter) {
  const [, kind, name] = letter.key.match(/^(peer|channel)\/(.*)$/s) ?? [];
  const record =
    letter.text?.slice(0, SHOWN_CHARACTERS) ??
    `${number(letter.size)} bytes from ${letter.topic ?? "a timer"}`;
  return [
    letter.id,
    moment(letter.time),
    kind ? linkTo(kind, name) : letter.key,
    letter.reason,
    letter.message,
    html("code", {}, record),
  ];
}
