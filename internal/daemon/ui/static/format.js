// @ts-check
// Turns numbers, amounts and times into text.

/** @import { Amounts, Request, Role } from "./types.js" */

const plain = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** Puts rack-2 before rack-10. */
export const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;

/** @param {number} value */
export function number(value) {
  return plain.format(value);
}

/**
 * @param {number} count
 * @param {string} noun In the singular.
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Says 0% only for nothing, and 100% only for all.
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  if (whole <= 0) return "–";
  const value = Math.round((100 * part) / whole);
  if (value === 0 && part > 0) return "<1%";
  return `${value === 100 && part < whole ? 99 : value}%`;
}

/** @param {number} count */
export function bytes(count) {
  const units = ["", " Ki", " Mi", " Gi", " Ti", " Pi", " Ei"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, count)) / 10));
  return rounded.format(count / 1024 ** power) + units[power];
}

/**
 * Berth doesn't know the unit of a resource. One that is named like memory and is large is taken to be in bytes.
 * @param {string} resource
 * @param {number} value
 */
export function amount(resource, value) {
  return value >= 2 ** 20 && /mem|ram|storage|disk|bytes|hugepages/i.test(resource) ? bytes(value) : number(value);
}

/**
 * Looks up a name that a user chose. A plain lookup would find something under "constructor".
 * @template T
 * @param {Record<string, T> | undefined} values
 * @param {string} name
 */
export function lookUp(values, name) {
  return values && Object.hasOwn(values, name) ? values[name] : undefined;
}

/** @param {Amounts | undefined} values */
export function amounts(values) {
  return Object.entries(values ?? {}).map(([name, value]) => `${name} ${amount(name, value)}`).join(", ");
}

/**
 * Says what a request asks for, as in "4 × cpu 8, gpu 1".
 * @param {Request} request
 */
export function demand(request) {
  /** @param {Request | Role} part */
  const ofPart = ({ count = 1, demand, spec }) => {
    const devices = spec?.devices ?? request.spec?.devices;
    const deviceAmounts = Object.entries(devices ?? {}).map(([kind, value]) => `${kind} ${JSON.stringify(value)}`);
    const each = [amounts(demand), ...deviceAmounts].filter(Boolean).join(", ") || "no resources";
    return count > 1 ? `${number(count)} × ${each}` : each;
  };
  return request.roles?.map((role) => `${role.name}: ${ofPart(role)}`).join("; ") ?? ofPart(request);
}

/** @param {number} seconds */
export function latency(seconds) {
  if (seconds < 1e-3) return `${rounded.format(seconds * 1e6)} µs`;
  return seconds < 1 ? `${rounded.format(seconds * 1e3)} ms` : `${rounded.format(seconds)} s`;
}

/**
 * Says how long ago a time was.
 * @param {string} time
 */
export function age(time) {
  const seconds = Math.max(0, Math.floor((Date.now() - Date.parse(time)) / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes === 0) return `${seconds} s`;
  if (hours === 0) return `${minutes} min`;
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} days`;
}

/**
 * Gives a time in the reader's time zone, with its date unless that is today.
 * @param {string | Date} time
 */
export function moment(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? timeOfDay : dateAndTime).format(date);
}

/**
 * Makes a sentence of one of the daemon's messages.
 * @param {string} text
 */
export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");
}
