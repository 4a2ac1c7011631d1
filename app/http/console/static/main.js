// The frame of the console, and the choice of a screen from the URL.

import { caller, identify, may, mayRunServer, Refusal, useKey } from "./api.js";
import { fill, h } from "./dom.js";
import { currentPlace, leaveScreen, link, reload, screenSignal } from "./place.js";
import { collectionScreen } from "./screens/collection.js";
import { collectionsScreen } from "./screens/collections.js";
import { designerScreen } from "./screens/designer.js";
import { importScreen } from "./screens/import.js";
import { keysScreen } from "./screens/keys.js";
import { lookupScreen } from "./screens/lookup.js";
import { serverScreen } from "./screens/server.js";
import { sqlScreen } from "./screens/sql.js";
import { button, card, empty, field, form, input, note, Region, row, submit } from "./widgets.js";

/** @typedef {(given: URLSearchParams, segments: string[]) => Promise<import("./dom.js").Content>} Screen */

/** @type {{path: string, title: string, show: Screen, isOpen?: () => boolean, under?: string}[]} */
const SCREENS = [
  { path: "", title: "Collections", show: collectionsScreen },
  { path: "collections", title: "Collection", show: collectionScreen, under: "" },
  { path: "new", title: "New collection", show: designerScreen, under: "" },
  { path: "sql", title: "SQL", show: sqlScreen },
  { path: "lookup", title: "Lookup", show: lookupScreen },
  { path: "import", title: "Import", show: importScreen, isOpen: () => may("write") },
  { path: "server", title: "Server", show: serverScreen },
  { path: "keys", title: "Keys", show: keysScreen, isOpen: mayRunServer },
];

const navigation = h("nav", { "aria-label": "Screens" });
const account = h("div", { class: "account" });
const region = new Region();
const main = h("main", { tabindex: -1 }, region.element);
const brand = h(
  "a",
  { class: "brand", href: "#/" },
  h("img", { src: "/console/icon.svg", alt: "" }),
  "Lodestore",
);

async function showPlace() {
  const signal = screenSignal();
  const { segments, given } = currentPlace();
  try {
    await identify();
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) return signIn();
    throw error;
  }
  signal.throwIfAborted();
  const screen = SCREENS.find(({ path }) => path === segments[0]);
  showFrame(screen?.under ?? screen?.path);
  if (!screen) return empty("There is no such screen.");
  document.title = `${segments[1] ?? screen.title} · Lodestore`;
  if (screen.isOpen?.() === false) return empty("Your key does not allow this screen.");
  return screen.show(given, segments.slice(1));
}

/** @param {string | undefined} current */
function showFrame(current) {
  const listed = SCREENS.filter(({ under, isOpen }) => under === undefined && isOpen?.() !== false);
  fill(
    navigation,
    listed.map(({ path, title }) =>
      h("a", { href: link([path]), "aria-current": path === current && "page" }, title),
    ),
    h("a", { href: "/docs" }, "API"),
  );
  const signOut = () => {
    useKey(null);
    reload();
  };
  const who = caller.name === caller.role ? caller.role : `${caller.name} (${caller.role})`;
  fill(account, caller.name && [h("span", {}, who), button("Sign out", signOut)]);
}

function signIn() {
  fill(navigation);
  fill(account);
  const key = input({ type: "password", required: true, autofocus: true });
  const enter = async () => {
    useKey(key.value.trim());
    await identify().catch((error) => {
      useKey(null);
      throw error instanceof Refusal
        ? new Error("The server does not know this key, or it has ended.")
        : error;
    });
    reload();
  };
  const hint = note("The key stays in this tab, until you close it or sign out.");
  return h(
    "div",
    { class: "narrow" },
    card("Sign in", form(row(field("Access key", key), submit("Sign in", enter))), hint),
  );
}

function show() {
  leaveScreen();
  for (const open of main.querySelectorAll("dialog")) open.close();
  return region.show(showPlace);
}

fill(document.body, h("header", {}, brand, navigation, account), main);
addEventListener("hashchange", () => {
  main.focus({ preventScroll: true });
  show();
});
show();
