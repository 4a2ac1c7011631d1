// Making and revoking access keys.

import { caller, read, write } from "../api.js";
import { h } from "../dom.js";
import { time } from "../format.js";
import {
  button,
  card,
  destructive,
  dialog,
  empty,
  field,
  form,
  input,
  note,
  Region,
  row,
  select,
  submit,
  table,
} from "../widgets.js";

export async function keysScreen() {
  const title = h("h1", {}, "Keys");
  if (!caller.name) {
    return [
      title,
      empty(
        "Every caller of this server is admin. Start it with LODESTORE_ADMIN_KEY set, and you can make keys here.",
      ),
    ];
  }
  const list = new Region();
  /** @param {any} key */
  const describe = ({ name, role, collections, created, expires }) => [
    name,
    role,
    collections?.join(", ") ?? "all",
    time(created),
    expires ? time(expires) + (new Date(expires) < new Date() ? " (expired)" : "") : "never",
    destructive("Revoke", `This cuts off everything that uses the key ${name}.`, async () => {
      await write("DELETE", `/v1/keys/${encodeURIComponent(name)}`);
      refresh();
    }),
  ];
  const refresh = () =>
    list.show(async () => {
      const { keys } = await read("/v1/keys");
      if (!keys.length) return empty("There are no keys but those in the settings.");
      return table("Keys", ["Name", "Role", "Collections", "Made", "Expires", ""], keys.map(describe));
    });

  const [name, role] = [input({ required: true }), select(["read", "write", "admin"])];
  const [scope, expiry] = [
    input({ placeholder: "all, or such as geo, shop.*" }),
    input({ type: "datetime-local" }),
  ];
  const make = async () => {
    const collections = scope.value.trim() ? scope.value.trim().split(/\s*,\s*/) : null;
    const expires = expiry.value ? new Date(expiry.value) : null;
    const { key } = await write(
      "POST",
      "/v1/keys",
      JSON.stringify({ name: name.value, role: role.value, collections, expires }),
    );
    name.form?.reset();
    refresh();
    const secret = input({ value: key, readonly: true, class: "code" });
    dialog("New key", (close) => [
      note("Copy the secret now. It is never shown again."),
      field("Secret", secret),
      row(button("Done", close)),
    ]);
    secret.select();
  };
  refresh();
  const controls = row(
    field("Name", name),
    field("Role", role),
    field("Collections", scope),
    field("Expires", expiry),
    submit("Make key", make),
  );
  return [title, list.element, card("Make a key", form(controls))];
}
