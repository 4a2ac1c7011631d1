// A code editor, made with Ace.

import { h } from "./dom.js";
import { screenSignal } from "./place.js";

// The page's policy admits a style sheet that Ace makes only if it has the page's nonce.
const aceDom = ace.require("ace/lib/dom");
const create = aceDom.createElement;
aceDom.createElement = (/** @type {string[]} */ ...names) =>
  Object.assign(create(...names), { nonce: document.getElementById("styles")?.nonce });

export class Editor {
  /**
   * @param {string} label
   * @param {string} text
   */
  constructor(label, text, { minLines = 2, maxLines = 24, readOnly = false, mode = "json" } = {}) {
    const box = h("div", { class: "editor" });
    this.element = h("div", { class: "field" }, h("span", {}, label), box);
    this.ace = ace.edit(box, {
      minLines,
      maxLines,
      readOnly,
      useWorker: false,
      showPrintMargin: false,
      highlightActiveLine: false,
      showFoldWidgets: false,
      tabSize: 2,
      wrap: true,
      fontSize: "13px",
    });
    this.ace.session.setMode(`ace/mode/${mode}`);
    this.ace.session.setValue(text);
    this.ace.renderer.setScrollMargin(4, 4, 0, 0);
    this.ace.textInput.getElement().ariaLabel = label;
    // Tab must move on to the next control, and the others would load more of Ace.
    const dropped = ["indent", "outdent", "find", "replace", "gotoline", "showSettingsMenu"];
    this.ace.commands.removeCommands([
      ...dropped,
      "openCommandPallete",
      "goToNextError",
      "goToPreviousError",
    ]);
    this.ace.commands.addCommand({
      name: "submit",
      bindKey: { win: "Ctrl-Enter", mac: "Command-Enter" },
      exec: () =>
        box.closest("form")?.querySelector("button[type=submit]")?.dispatchEvent(new Event("click")),
    });
    const observer = new ResizeObserver(() => this.ace.resize());
    observer.observe(box);
    screenSignal().addEventListener("abort", () => {
      observer.disconnect();
      this.ace.destroy();
    });
  }

  /** @returns {string} */
  get text() {
    return this.ace.getValue();
  }

  set text(text) {
    this.ace.setValue(text, -1);
  }
}
