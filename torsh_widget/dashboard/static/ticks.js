// Bokeh's tickers place the ticks. The labels are made here, because its formatters round them, print times in
// UTC, or repeat a time of day. Each label is exact, so no two are alike.

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
/** @type {[number, string][]} */
const PREFIXES = [
  [1e12, "T"],
  [1e9, "B"],
  [1e6, "M"],
  [1e3, "k"],
];

/** Any other unit of x is a metric's name. @param {string} unit */
export const isMetric = (unit) => !["step", "epoch", "elapsed", "wall", "samples"].includes(unit);

/** Without the error of binary arithmetic. @param {number} value */
const decimal = (value) => Number(value.toPrecision(15)) || 0;
/** What to add to Unix milliseconds for the viewer's clock to read as UTC does. @param {number} time */
const zoneShift = (time) => -new Date(time).getTimezoneOffset() * MINUTE;

/** @param {any} Bokeh */
export function makeTickers(Bokeh) {
  const [numbers, whole, durations, dates] = [
    new (Bokeh.Models.get("BasicTicker"))({ num_minor_ticks: 0 }),
    new (Bokeh.Models.get("BasicTicker"))({ num_minor_ticks: 0, min_interval: 1 }),
    new (Bokeh.Models.get("TimedeltaTicker"))(),
    new (Bokeh.Models.get("DatetimeTicker"))(),
  ];

  /** Bokeh may give fewer than it is asked for, and one tick is no scale. @type {(ticker: any, start: number, end: number, count: number) => number[]} */
  function ask(ticker, start, end, count) {
    const ticks = ticker.get_ticks_no_defaults(start, end, 0, count).major;
    return ticks.length > 1 ? ticks : ticker.get_ticks_no_defaults(start, end, 0, 2 * count).major;
  }

  /** Round times of the viewer's clock, in milliseconds. @param {number} start @param {number} end @param {number} count */
  function clockTicks(start, end, count) {
    const shift = zoneShift(start);
    const ticks = ask(dates, start + shift, end + shift, count).map((tick) => tick - shift);
    // Past a change to or from summer time, midnight has moved.
    return end - start < DAY ? ticks : ticks.map((tick) => tick + shift - zoneShift(tick));
  }

  return {
    /** @type {(start: number, end: number, unit: string, count: number) => number[]} */
    x(start, end, unit, count) {
      if (unit === "step") return ask(whole, start, end, count);
      if (unit === "wall") return clockTicks(start * 1000, end * 1000, count).map((tick) => tick / 1000);
      if (isMetric(unit)) return ask(numbers, start, end, count);
      const from = Math.max(start, 0);
      if (from >= end) return [];
      if (unit === "elapsed")
        return ask(durations, from * 1000, end * 1000, count).map((tick) => tick / 1000);
      return ask(unit === "epoch" ? numbers : whole, from, end, count);
    },

    /** @param {number} start @param {number} end */
    log(start, end) {
      const [low, high] = [Math.log10(start), Math.log10(end)];
      if (!Number.isFinite(high - low)) return [];
      if (high - low > 3.2) return ask(whole, low, high, 5).map((power) => Number(`1e${Math.round(power)}`));
      if (high - low < 0.7) return ask(numbers, start, end, 4);
      const digits = high - low < 1.1 ? [1, 2, 3, 5, 7] : high - low < 2.1 ? [1, 2, 5] : [1, 3];
      return [0, 1, 2, 3, 4]
        .flatMap((decade) => digits.map((digit) => Number(`${digit}e${Math.floor(low) + decade}`)))
        .filter((tick) => start <= tick && tick <= end);
    },
  };
}

/** @param {number[]} ticks @param {boolean} [log] On a log scale each tick has a size of its own.
 * @param {number} [huge] From this size on, labels have exponents. */
export function numberLabels(ticks, log = false, huge = 1e12) {
  const [largest, gap] = [Math.max(...ticks.map(Math.abs)), Math.abs(ticks[1] - ticks[0])];
  const isExtreme = largest >= huge || (log ? Math.min(...ticks) : largest) < 1e-3;
  const isWide = log && largest > 4 * Math.min(...ticks);
  return ticks.map(decimal).map((tick) => {
    if (tick && isExtreme) return tick.toExponential().replace("e+0", "").replace("e+", "e");
    const [size, coarse] = isWide ? [tick, tick] : [largest, gap || largest];
    const [scale, prefix] = PREFIXES.find(([one]) => coarse >= one / 10 && size >= Math.max(one, 1e4)) ?? [1];
    const digits = decimal(tick / scale).toLocaleString("en-US", { maximumSignificantDigits: 15 });
    return digits + ((tick && prefix) || "");
  });
}

/** Such as "1 h 30 min". @param {number} seconds @param {number} [decimals] Of the seconds. */
export function durationLabel(seconds, decimals = 9) {
  const rounded = Number(Math.max(seconds, 0).toFixed(decimals));
  const amounts = [rounded / 86400, (rounded / 3600) % 24, (rounded / 60) % 60].map(Math.floor);
  const parts = [...amounts, Number((rounded % 60).toFixed(decimals))].map(
    (amount, at) => amount && `${amount} ${["d", "h", "min", "s"][at]}`,
  );
  return parts.filter(Boolean).join(" ") || "0";
}

/** @param {number} time In milliseconds. @param {boolean} [withYear] */
export const dateLabel = (time, withYear = false) =>
  new Date(time).toLocaleDateString("en-GB", {
    day: "numeric",
    month: "short",
    year: withYear ? "numeric" : undefined,
  });

/** The time of day. @param {number} seconds @param {number} decimals Of the seconds, or -1 for none at all. */
export function clockLabel(seconds, decimals) {
  const [whole, fraction] = seconds.toFixed(Math.max(decimals, 0)).split(".");
  const time = new Date(Number(whole) * 1000).toLocaleTimeString("en-GB");
  return decimals < 0 ? time.slice(0, 5) : fraction ? `${time}.${fraction}` : time;
}

/** How many decimals tell these evenly spaced ticks exactly. @param {number[]} ticks */
const decimalsOf = (ticks) => Math.max(0, Math.ceil(-Math.log10((ticks[1] - ticks[0]) * 1.2 || 1e-3)));

/** Midnight is told by its date. Over a day or more, every tick has one. @param {number[]} ticks */
function wallLabels(ticks) {
  const times = ticks.map((tick) => tick * 1000);
  const span = times[times.length - 1] - times[0];
  const decimals = times.every((time) => time % MINUTE === 0) ? -1 : decimalsOf(ticks);
  const labels = times.map((time, at) => {
    const [date, clock] = [dateLabel(time, span > 300 * DAY), clockLabel(ticks[at], decimals)];
    return (time + zoneShift(time)) % DAY === 0 ? date : span >= DAY - HOUR ? `${date} ${clock}` : clock;
  });
  if (new Set(labels).size === labels.length) return labels;
  // The hour in which summer time ends comes twice.
  const zones = times.map((time) => zoneShift(time) / HOUR);
  return labels.map((label, at) => `${label} UTC${zones[at] < 0 ? "" : "+"}${zones[at]}`);
}

/** @param {number[]} ticks @param {string} unit */
export function xLabels(ticks, unit) {
  if (unit === "wall") return wallLabels(ticks);
  return unit === "elapsed"
    ? ticks.map((tick) => durationLabel(tick, decimalsOf(ticks)))
    : numberLabels(ticks, false, 1e15);
}
