// JavaScript's values round large integers, turn 1.0 into 1, and reorder names that look like numbers.
// So what a user types is sent as the text that it is, and what is shown keeps the server's digits.

const TOKEN = /"(?:[^"\\]+|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;

/** Parse JSON, and keep the text of each number that JavaScript would spell otherwise.
 * @param {string} text */
export function parseExactly(text) {
  return JSON.parse(text, (_, value, /** @type {any} */ context = {}) =>
    typeof value === "number" && String(value) !== context.source ? JSON.rawJSON(context.source) : value,
  );
}

/** Indent valid JSON, and change nothing else.
 * @param {string} text */
export function indented(text) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(depth)}`;
  const spaced = (text.match(TOKEN) ?? []).map((token) => {
    if (token === "{" || token === "[") depth += 1;
    else if (token === "}" || token === "]") depth -= 1;
    if (token === "{" || token === "[" || token === ",") return token + line();
    if (token === "}" || token === "]") return line() + token;
    return token === ":" ? ": " : token;
  });
  return spaced.join("");
}

/**
 * Check that a text is one JSON value of a kind, and return it.
 * @param {string} text
 * @param {string} what names the text in an error.
 * @param {"object" | "array" | "value"} kind
 */
export function checked(text, what, kind = "object") {
  try {
    JSON.parse(text);
  } catch (error) {
    throw new Error(`The ${what} is not valid JSON: ${/** @type {Error} */ (error).message}.`);
  }
  if (kind !== "value" && text.trim()[0] !== (kind === "object" ? "{" : "[")) {
    throw new Error(`The ${what} should be an ${kind}.`);
  }
  return text.trim();
}

/** Make an object's text from the texts of its members. Empty ones are left out.
 * @param {Record<string, string | null | undefined>} members */
export function compose(members) {
  const given = Object.entries(members).filter(([, text]) => text);
  return `{${given.map(([name, text]) => `${JSON.stringify(name)}: ${text}`).join(", ")}}`;
}

/**
 * @param {any} object
 * @param {string} name
 */
export function own(object, name) {
  return Object.hasOwn(object, name) ? object[name] : undefined;
}

/** @param {any} value */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);
}

/**
 * Return the dotted path and the value of everything in a document, each object before its members.
 * @param {any} object
 * @returns {[string, any][]}
 */
export function walk(object, prefix = "") {
  return Object.entries(object).flatMap(([name, value]) =>
    name.startsWith("$")
      ? []
      : [[prefix + name, value], ...(isObject(value) ? walk(value, `${prefix}${name}.`) : [])],
  );
}
