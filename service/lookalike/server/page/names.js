// Names of columns, and for what the page creates, so that it never replaces what a user has.

import { get } from "./api.js";

const LONGEST = 100; // leaves room for a number within the API's limit

export const numbersOf = ({ columns }) => columns.filter((one) => one.type === "number").map((one) => one.name);

/** `wanted`, or that with a number, which nothing in those `collections` has. */
export async function unusedName(wanted, ...collections) {
  const lists = await Promise.all(collections.map((one) => get(`v1/${one}`)));
  const taken = new Set(lists.flat().map((one) => one.name));
  const stem = [...wanted.replace(/[\p{C}\p{Z}/]+/gu, " ").replace(/^[. ]+/, "")].slice(0, LONGEST).join("").trim() || "prices";
  let name = stem;
  for (let number = 2; taken.has(name); number++) name = `${stem}-${number}`;
  return name;
}
