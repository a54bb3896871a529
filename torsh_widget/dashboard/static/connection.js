// Whether the picture is still live. A kernel that is gone cannot say so, so the page has to notice.

// Silence is counted in ticks of a second, so that a sleeping laptop or a frozen page adds none.
const TICK_MS = 1000;
const TICKS_BEFORE_PING = 4;
const TICKS_OF_PATIENCE = 12;
const TICKS_TO_RECONNECT = 2;
const SERVER_PATIENCE_MS = 8000;
const OLD_PICTURE_MS = 10_000;

const RUN_AGAIN = "Run the Monitor's cell again.";
const GOES_ON = "The Monitor goes on when it is back.";
const CAUSES = {
  gone: `the kernel has stopped or restarted. ${RUN_AGAIN}`,
  cut: `the connection to Jupyter is cut. ${GOES_ON}`,
  givenUp: "the connection to Jupyter is closed. Reload the page.",
  mute: "the kernel does not answer. If it was restarted, run the Monitor's cell again.",
};

/** The time of day, with the date if that is not today's. @param {number} moment */
function clock(moment) {
  const then = new Date(moment);
  const time = then.toLocaleTimeString("en-GB");
  if (then.toDateString() === new Date().toDateString()) return time;
  return `${then.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${time}`;
}

/**
 * Calls back whenever the link to the kernel fares otherwise.
 * @param {HTMLElement} host ipywidgets marks it when the kernel restarts.
 * @param {import("./loader.js").Link} link
 * @param {() => boolean} isInSight A hidden page asks nothing, so it takes no silence for trouble.
 * @param {() => void} changed
 */
export function watchConnection(host, link, isInSight, changed) {
  const { model, news } = link;
  // JupyterLab, Notebook 7 and Voila give their kernel's connection. Elsewhere, only silence tells.
  const manager = model.widget_manager;
  const kernelNow = () => manager?.kernel ?? manager?.context?.sessionContext?.session?.kernel; // ipywidgets 7
  const seesKernel = typeof kernelNow()?.hasComm === "function";
  /** @type {{cause: keyof typeof CAUSES | "unknown", since: number} | null} */
  let trouble = null;
  let [heardAt, askedAt] = [news.heardAt, 0];
  let [silentTicks, cutTicks] = [0, 0];
  let serverIsAway = false;
  let isTrickling = false;
  /** The last cell that this page sent, until its reply. One that seizes the GIL may not get to say "busy". */
  let cellSent = "";

  /** @param {unknown} _ @param {{msg: any}} passing */
  function noteCell(_, { msg }) {
    if (msg.header.msg_type === "execute_request") cellSent = msg.header.msg_id;
    else if (msg.channel === "shell" && msg.parent_header?.msg_id === cellSent) cellSent = "";
  }

  /** A busy kernel answers nothing, but its server does. That tells a long call from a dead link. */
  function probeServer() {
    const before = news.heardAt;
    const signal = AbortSignal.timeout(SERVER_PATIENCE_MS);
    fetch(`${kernelNow().serverSettings.baseUrl}api`, { signal, mode: "no-cors", cache: "no-store" }).then(
      () => (serverIsAway = false),
      () => (serverIsAway = news.heardAt === before),
    );
  }

  /** @returns {NonNullable<typeof trouble>["cause"] | null} */
  function causeNow() {
    const kernel = seesKernel ? kernelNow() : null;
    const isGone = seesKernel && (!kernel || kernel.isDisposed || !kernel.hasComm(model.get("_widget_id")));
    if (isGone || host.classList.contains("jupyter-widgets-disconnected")) return "gone";
    if (news.heardAt !== heardAt) [heardAt, silentTicks, serverIsAway] = [news.heardAt, 0, false];
    if (kernel && kernel.connectionStatus !== "connected") {
      if (++cutTicks < TICKS_TO_RECONNECT) return trouble?.cause ?? null;
      return kernel.connectionStatus === "disconnected" ? "givenUp" : "cut";
    }
    if (cutTicks) {
      // What was on its way when the connection dropped may be lost.
      [cutTicks, silentTicks, serverIsAway] = [0, 0, false];
      link.ping();
    }
    if (isInSight() && (news.isLive || askedAt > heardAt)) {
      if (++silentTicks % TICKS_OF_PATIENCE === TICKS_BEFORE_PING) {
        if (kernel?.status !== "busy") link.ping();
        if (kernel) probeServer();
      }
    }
    if (serverIsAway) return "cut";
    if (silentTicks <= TICKS_OF_PATIENCE) return null;
    if (kernel?.status === "idle" && !news.isBusy && !cellSent) return "mute";
    return news.isLive || !kernel ? "unknown" : null;
  }

  function tick() {
    const [before, wasTrickling, cause] = [trouble, isTrickling, causeNow()];
    if (cause !== (trouble?.cause ?? null)) {
      const sinceSilence = silentTicks > TICKS_BEFORE_PING && news.isLive;
      trouble = cause && { cause, since: trouble?.since ?? (sinceSilence ? heardAt : Date.now()) };
    }
    // It lasts as long as the cell, or the note would come and go with each update.
    isTrickling = news.isBusy && news.isLive && (isTrickling || Date.now() - news.drawnAt > OLD_PICTURE_MS);
    if (trouble !== before || isTrickling !== wasTrickling) changed();
  }

  /** The kernel's header, less what it can no longer vouch for. @param {any} header */
  function qualify(header) {
    const asOf = `as of ${clock(news.drawnAt)}`;
    if (!trouble) return isTrickling ? { ...header, route: asOf } : header;
    const since = clock(trouble.since);
    const condition = trouble.cause === "unknown" ? "no news" : "disconnected";
    // No detail is on its way, so the page must not wait for any.
    const alone = { ...header, drawn_for: null };
    if (!news.isLive) return { ...alone, route: `${condition} since ${since}` };
    const text =
      trouble.cause === "unknown"
        ? `No news from the kernel since ${since}. A cell may keep it too busy to send, or it is disconnected.`
        : `Disconnected since ${since}: ${CAUSES[trouble.cause]}`;
    const kept = header.notices.filter(
      (/** @type {any} */ notice) => notice.level !== "calm" && !notice.is_all_clear,
    );
    return {
      ...alone,
      condition,
      timing: "",
      route: asOf,
      notices: [{ level: "warning", text }, ...kept],
      is_stale: true,
    };
  }

  const timer = window.setInterval(tick, TICK_MS);
  const messages = kernelNow()?.anyMessage;
  messages?.connect(noteCell);
  return {
    qualify,
    /** The user has asked for something, so a silence matters even if the run has ended. */
    expectAnswer() {
      askedAt = Date.now();
    },
    stop() {
      window.clearInterval(timer);
      messages?.disconnect(noteCell);
    },
  };
}
