// The settings that the API takes, from its own OpenAPI document, and their values as text.

import { get } from "./api.js";

let reference = null;
const described = async () => (reference ??= await get("openapi.json"));

/** Each is {name, description, fallback, kinds}. An object's own are named like `states.price`. */
export async function settingsOf(body, ...omitted) {
  const { properties } = (await described()).components.schemas[body];
  return flattened(properties).filter((one) => !omitted.includes(one.name));
}

export async function parametersOf(method, route, ...omitted) {
  const { parameters } = (await described()).paths[route][method];
  const wanted = parameters.filter((one) => one.in === "query" && !omitted.includes(one.name));
  return flattened(Object.fromEntries(wanted.map((one) => [one.name, one.schema])));
}

/** The request that `texts`, by setting, stand for. An empty one is left to its default. */
export function toRequest(settings, texts) {
  const request = {};
  for (const { name, kinds } of settings.filter((one) => texts[one.name]?.trim())) {
    const [last, outer] = name.split(".").reverse();
    (outer ? (request[outer] ??= {}) : request)[last] = parsed(texts[name].trim(), kinds);
  }
  return request;
}

/** The inverse of `toRequest`, without the settings that have their defaults. */
export function toTexts(settings, request) {
  const pairs = settings.map((one) => [one, bare(one.name.split(".").reduce((part, key) => part?.[key], request), one.kinds)]);
  const changed = pairs.filter(([one, value]) => value != null && !same(value, one.fallback));
  return Object.fromEntries(changed.map(([one, value]) => [one.name, written(value, one.kinds)]));
}

/** The objects of a list, such as joins, without their defaults either. */
function bare(value, kinds) {
  const { properties } = kindsOf(kinds.find((one) => one.items)?.items)[0] ?? {};
  if (!properties || !Array.isArray(value)) return value;
  const given = (item) => Object.keys(properties).filter((key) => item?.[key] != null && !same(item[key], properties[key].default));
  return value.map((item) => Object.fromEntries(given(item).map((key) => [key, item[key]])));
}

export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** As "a, b" or "a=1, b=2" where that reads back the same, and otherwise as JSON. */
export function written(value, kinds) {
  const items = typeof value === "object" && !Array.isArray(value) ? Object.entries(value).map((pair) => pair.join("=")) : [value].flat();
  return same(parsed(items.join(", "), kinds), value) ? items.join(", ") : JSON.stringify(value);
}

/** Text of no allowed kind is sent as it is, for the server to explain. */
function parsed(text, kinds) {
  const [list, map, number, flag] = [/array/, /object/, /integer|number/, /boolean/].map((type) => kinds.find((one) => type.test(one.type)));
  const items = text.split(",").map((item) => item.trim());
  if ((list || map) && /^["[{]/.test(text)) return json(text);
  if (map && text.includes("=")) {
    const pairs = items.map((item) => item.split(/\s*=\s*(?=[^=]*$)/));
    return Object.fromEntries(pairs.map(([key, value = ""]) => [key, parsed(value, kindsOf(map.additionalProperties))]));
  }
  if (list && (items.length > 1 || kinds.every((one) => one === list || one === map))) return items.map((item) => parsed(item, kindsOf(list.items)));
  if (number && text !== "" && isFinite(text)) return Number(text);
  return flag && /^(true|false)$/.test(text) ? text === "true" : text;
}

function json(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

const flattened = (properties, prefix = "") =>
  Object.entries(properties).flatMap(([key, schema]) => {
    const [name, kinds] = [prefix + key, kindsOf(schema)];
    if (!prefix && kinds[0].properties) return flattened(kinds[0].properties, `${name}.`);
    return { name, kinds, description: schema.description ?? "", fallback: schema.default };
  });

function kindsOf(schema = {}) {
  if (schema.$ref) return kindsOf(reference.components.schemas[schema.$ref.split("/").pop()]);
  return schema.anyOf?.flatMap(kindsOf) ?? (schema.type === "null" ? [] : [schema]);
}
