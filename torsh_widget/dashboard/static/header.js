import { withStandings } from "./board_header.js";
import { standings } from "./board_standings.js";
import { button, childAt, make, setChildren, setText } from "./dom.js";
import { openRun } from "./runs.js";
import { setLink } from "./window.js";

/** @typedef {[text: string, key: string]} Word With the key of a run, it opens that run. */
/** @typedef {{level: string, text: string, brief?: string, words?: Word[], is_all_clear?: boolean, link?: import("./window.js").Link | null}} Notice */

const NO_FIGURES = ["loss", "samples/s", "step time"].map((label) => [label, "–"]);
/** @type {WeakMap<HTMLElement, string>} */
const lastWords = new WeakMap();
const blankLine = make("div", "line", make("span", "icon"), make("p"), make("button", "show", "show"));
const blankFigure = make("div", "figure", make("span", "label"), make("span", "value"));

/** The status line, the headline figures and the banner. @param {import("./context.js").Context} context */
export function makeHeader(context) {
  const name = make("span", "name");
  const status = make("span", "status");
  const position = make("span", "position");
  const fill = make("span", "fill");
  const bar = make("span", "progress", fill);
  const percent = make("span", "percent");
  const timing = make("span", "timing");
  const figures = make("div", "figures");
  const message = make("div", "message");
  const more = make("button", "more");
  const loaded = make("span", "fill");
  const loading = make("span", "loading", loaded);
  const banner = make("div", "banner", message, more, loading);
  loading.role = "progressbar";
  loading.ariaLabel = "History loaded";
  bar.role = "progressbar";
  bar.ariaLabel = "Progress";
  more.onclick = () => {
    banner.classList.toggle("open");
    updateBanner(told);
  };
  const course = make("span", "course", position, make("span", "meter", bar, percent));
  const top = make("div", "top", name, status, course, timing);
  const element = make("div", "header", top, figures, banner);

  /** @type {Notice[]} */
  let told = [];
  let tooLong = "";
  const fitting = () => `${banner.clientWidth} ${told.length} ${told[0]?.text}`;

  /** @param {HTMLElement} text */
  function isCutWhenClosed(text) {
    const isOpen = banner.classList.contains("open");
    banner.classList.toggle("open", false);
    const isCut = text.scrollHeight > text.clientHeight + 2;
    banner.classList.toggle("open", isOpen);
    return isCut;
  }

  /** An all-clear ends with what was not judged, which must not be the part that is cut off. */
  const isBrief = () =>
    Boolean(told[0]?.brief) && !banner.classList.contains("open") && tooLong === fitting();

  /** @param {Notice} notice @returns {Word[]} */
  function wordsOf(notice) {
    const text = (notice === told[0] && isBrief() && notice.brief) || notice.text;
    return notice.words ?? [[textOf({ ...notice, text }), ""]];
  }

  function offerMore() {
    const [first, others] = [message.querySelector("p"), Math.max(message.children.length - 1, 0)];
    const isOpen = banner.classList.contains("open");
    const isCut = Boolean(first && (isBrief() || isCutWhenClosed(first)));
    more.hidden = !others && !isCut;
    if (first && isCut && told[0].brief) {
      tooLong = fitting();
      setWords(first, wordsOf(told[0]));
    }
    setText(more, isOpen ? "less" : others ? `${others} more` : "more");
  }

  /** @param {HTMLElement} element @param {Word[]} words */
  function setWords(element, words) {
    const { names } = standings(context).board;
    const shown = words.map(([text, key]) => {
      const { full = "", short = "" } = names.get(key) ?? {};
      return {
        key,
        text,
        full,
        short: text === full ? short : text.replace(`“${full}”`, () => `“${short}”`),
      };
    });
    const said = JSON.stringify(shown);
    if (lastWords.get(element) === said) return;
    lastWords.set(element, said);
    element.replaceChildren(
      ...shown.map(({ key, text, full, short }) => {
        if (!key) return text;
        return Object.assign(
          button(short, () => openRun(context, key), "run"),
          { ariaLabel: text, title: full },
        );
      }),
    );
  }

  /** The all-clear names a few runs in quotes. @param {Notice} notice */
  function textOf({ text, is_all_clear }) {
    if (!is_all_clear || !text.includes("“")) return text;
    const names = new Map(
      [...standings(context).board.names.values()].map(({ full, short }) => [full, short]),
    );
    return text.replace(/“(.*?)”/g, (_, name) => `“${names.get(name) ?? name}”`);
  }

  /** @param {Notice[]} notices */
  function updateBanner(notices) {
    told = notices;
    banner.dataset.level = notices[0]?.level ?? "";
    setChildren(message, notices, blankLine, (line, notice) => {
      line.dataset.level = notice.level;
      setWords(childAt(line, 1), wordsOf(notice));
      setLink(context, childAt(line, 2), notice.link);
    });
    offerMore();
  }

  /** @param {any} sent */
  function update(sent) {
    const header = withStandings(sent, context);
    element.dataset.status = header.condition ?? "";
    element.classList.toggle("several", Boolean(header.tally));
    setText(name, header.name);
    name.title = header.name;
    setText(status, header.condition ?? "");
    setChildren(position, header.position ?? [], make("span"), setText);
    bar.style.visibility = header.fraction == null ? "hidden" : "";
    bar.ariaValueNow = header.percent?.match(/\d+/)?.[0] ?? "0";
    fill.style.width = `${100 * Math.min(header.fraction ?? 0, 1)}%`;
    setText(percent, header.percent ?? "");
    setText(timing, header.timing ?? "");
    const shown = header.figures?.length ? header.figures : NO_FIGURES;
    setChildren(figures, shown, blankFigure, (figure, [label, value], index) => {
      setText(childAt(figure, 0), label);
      figure.classList.toggle("rate", /^(samples|steps)\/s/.test(label));
      setWords(childAt(figure, 1), [[value, header.figure_runs?.[index] ?? ""]]);
      figure.title = header.tally ? `${label}: ${value}` : "";
    });
    loading.hidden = header.loaded == null;
    loading.ariaValueNow = String(Math.floor(100 * (header.loaded ?? 0)));
    loaded.style.width = `${100 * (header.loaded ?? 0)}%`;
    updateBanner(header.notices);
  }

  return { element, update };
}
