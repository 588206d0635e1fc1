// Reading numbers as people type them, and writing them without overstating anything.

const NUMBER = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i;
const THOUSANDS_OR_DECIMAL = /^[-+]?[1-9]\d{0,2},\d{3}$/;
const SLACK = 1e-9; // 0.29 * 100 is just under 29

/** Return `{value}`, which is null for a blank, or `{error}`. */
export function readNumber(typed) {
  const text = typed.trim().replace("\u2212", "-");
  if (!text) return { value: null };
  if (THOUSANDS_OR_DECIMAL.test(text)) {
    const [whole, decimal] = [text.replace(",", ""), text.replace(",", ".")];
    return { error: `This can be read two ways. Write ${whole} or ${decimal}.` };
  }
  const value = NUMBER.test(text) ? Number(text.replace(",", ".")) : NaN;
  return Number.isFinite(value) ? { value } : { error: "Enter a number, without a unit." };
}

export function rangeOf({ min, max }) {
  if (min != null && max != null) return `${min} to ${max}`;
  if (min != null) return `${min} or more`;
  return max == null ? "" : `${max} or less`;
}

/** For the charts and tables, as `messages.answers.percent` writes it in sentences. */
export function riskPercent(chance) {
  if (chance < 0.01) return "under 1%";
  return chance > 0.99 ? "over 99%" : `${Math.round(100 * chance)}%`;
}

/** A share of a count is 0% or 100% only if it is exactly that. */
export const percent = (share) => (share % 1 === 0 ? `${100 * share}%` : riskPercent(share));

/** With a decimal, so that 89.9% does not pass for a threshold of 0.90. */
export function accuracyText(share) {
  if (share % 1 === 0) return percent(share);
  return `${Math.min(100 * share, 99.9).toFixed(1)}%`;
}

/** Rounded down, so that an estimate short of the threshold never looks as if it reached it. */
export const estimateText = (value) => (Math.floor(1000 * value + SLACK) / 1000).toFixed(3);

export function thresholdText(value) {
  return Number(value.toFixed(2)) === value ? value.toFixed(2) : String(value);
}

export const count = (number) => number.toLocaleString("en");

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const brief = (value) => (typeof value === "number" ? +value.toPrecision(6) : value);

/** A position along a chart, for CSS. */
export const along = (fraction) => `${(100 * fraction).toFixed(2)}%`;
