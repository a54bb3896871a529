import { button, childAt, make, setChildren, setOptions, setText } from "./dom.js";

/** @type {import("./context.js").ViewMaker} */
export function comparison(body, tools, context) {
  const [head, rows, picker, problem] = [make("tr"), make("tbody"), make("select"), make("div", "failure")];
  /** @param {string} action @param {string | number} which */
  const pick = (action, which) => context.send({ type: "pick", action, which });
  const listRuns = () => context.send({ type: "list_runs" });
  picker.ariaLabel = "Stored runs";
  picker.onfocus = listRuns;
  body.append(problem, make("div", "scroll", make("table", "", make("thead", "", head), rows)));
  if (!context.offline) {
    const add = button("Add", () => pick("add", picker.value), "toggle");
    const change = button("Switch", () => pick("switch", picker.value), "toggle");
    tools.append(picker, add, change);
    listRuns();
  }

  return {
    update({ data }) {
      const stored = context.part("stored_runs");
      setOptions(picker, stored?.runs ?? []);
      setText(problem, stored?.problem ?? "");
      setChildren(
        head,
        [["", ""], ...data.runs],
        () => make("th", "", make("i"), make("span"), make("button", "", "×")),
        (cell, [name, colour], index) => {
          childAt(cell, 0).style.background = colour;
          setText(childAt(cell, 1), name);
          const remove = childAt(cell, 2);
          remove.hidden = !index || data.runs.length < 2 || context.offline;
          remove.ariaLabel = `Remove ${name}`;
          remove.onclick = () => pick("remove", index - 1);
        },
      );
      /** @type {[string, string[][]][]} */
      const sections = data.sections;
      setChildren(
        rows,
        sections.flatMap(([heading, lines]) => (lines.length ? [[heading], ...lines] : [])),
        () => make("tr"),
        (line, cells) => {
          line.className = cells.length > 1 ? "" : "heading";
          setChildren(line, cells, () => make("td"), setText);
        },
      );
    },
  };
}
