// A run's tags and note, which the kernel stores. A change shows at once, and as unstored until it answers.
import { childAt, make, setChildren, setText } from "./dom.js";

/** @typedef {{key: string, tags: string[], note: string, obstacle: string}} Labels See `details.py`. */
/** @typedef {{add?: string[], remove?: string[], note?: string}} Change */

const WAITING = "Not stored yet: waiting for the kernel, which hears nothing while a cell is running.";
const IN_A_REPORT = "A report cannot change tags or the note.";
const blankTag = make("span", "tag", make("span"), make("button", "", "×"));

/** @param {import("./context.js").Context} context */
export function makeLabels(context) {
  const [tags, field, note] = [make("span", "tag-list"), make("input"), make("textarea")];
  const [said, saved] = [make("div", "note said"), make("div", "saved-note")];
  const element = make("div", "labels", make("div", "tags", tags, field), note, saved, said);
  [field.placeholder, field.ariaLabel] = ["Add a tag", "Add a tag"];
  [note.placeholder, note.ariaLabel, note.rows] = ["Write a note", "Note", 2];
  said.role = "status";
  /** @type {Labels} */
  let stored = { key: "", tags: [], note: "", obstacle: "" };
  /** @type {(Change & {id: string, key: string})[]} */
  let pending = [];
  let [problem, hasStored] = ["", false];
  /** @type {Map<string, string>} Notes that are being typed or were refused, by run. No update may lose them. */
  const drafts = new Map();

  /** @param {Change} change */
  function send(change) {
    const request = { ...change, id: Math.random().toString(36).slice(2), key: stored.key };
    [pending, problem] = [[...pending, request], ""];
    context.send({ type: "relabel", ...request });
    draw();
  }

  function addTag() {
    const tag = field.value.trim();
    field.value = "";
    if (tag) send({ add: [tag] });
  }

  function storeNote() {
    const text = drafts.get(stored.key);
    if (drafts.delete(stored.key)) send({ note: text });
  }

  field.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) addTag();
  };
  note.oninput = () => {
    drafts.set(stored.key, note.value);
    draw();
  };
  note.onblur = storeNote;
  note.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) storeNote();
  };

  function takeAnswers() {
    /** @type {Record<string, string>} */
    const answers = context.part("stored_runs")?.relabelled ?? {};
    for (const request of pending.filter(({ id }) => id in answers)) {
      hasStored = true;
      if (!answers[request.id]) continue;
      problem = answers[request.id];
      if (request.note !== undefined && !drafts.has(request.key)) drafts.set(request.key, request.note);
      if (request.key === stored.key) field.value ||= request.add?.[0] ?? "";
    }
    pending = pending.filter(({ id }) => !(id in answers));
  }

  function draw() {
    const own = pending.filter(({ key }) => key === stored.key);
    let [shown, text] = [stored.tags, stored.note];
    for (const { add = [], remove = [], note: typed } of own) {
      shown = [...new Set([...shown.filter((tag) => !remove.includes(tag)), ...add])];
      text = typed ?? text;
    }
    const obstacle = context.offline ? IN_A_REPORT : stored.obstacle;
    setChildren(tags, shown, blankTag, (chip, tag) => {
      setText(childAt(chip, 0), tag);
      chip.classList.toggle("unstored", !stored.tags.includes(tag));
      const remove = childAt(chip, 1);
      [remove.hidden, remove.ariaLabel] = [Boolean(obstacle), `Remove the tag ${tag}`];
      remove.onclick = () => {
        send({ remove: [tag] });
        field.focus({ preventScroll: true });
      };
    });
    field.hidden = note.hidden = Boolean(obstacle);
    saved.hidden = !obstacle || !text;
    setText(saved, obstacle ? text : "");
    const wanted = drafts.get(stored.key) ?? text;
    if (note.value !== wanted) note.value = wanted;
    const hint = drafts.has(stored.key) ? "Click elsewhere, or press Ctrl+Enter, to store the note." : "";
    const isWaiting = !problem && !hint && own.length > 0;
    setText(said, obstacle || problem || hint || (isWaiting ? WAITING : hasStored ? "Stored." : ""));
    said.classList.toggle("refused", Boolean(problem));
    said.classList.toggle("awaited", isWaiting);
  }

  /** @param {Labels} labels */
  function update(labels) {
    if (labels.key !== stored.key) [problem, hasStored, field.value] = ["", false, ""];
    stored = labels;
    takeAnswers();
    draw();
  }

  return { element, update };
}
