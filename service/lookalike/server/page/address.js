// Everything that a view shows is in the URL's fragment, so that a link reproduces it.

import { queryString } from "./api.js";

export const link = (place) => `#${queryString(place)}`;

export function current() {
  const given = new URLSearchParams(location.hash.slice(1));
  return { ...Object.fromEntries(given), feature: given.getAll("feature") };
}

export function go(place) {
  if (link(place) === (location.hash || "#")) dispatchEvent(new Event("hashchange"));
  else location.hash = link(place);
}

/** Rewrites the URL of the view that is being made, and returns the place. */
export function replace(place) {
  history.replaceState(null, "", link(place));
  return place;
}

export const change = (fields) => go({ ...current(), ...fields });
