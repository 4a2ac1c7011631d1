// The OpenAPI document names collections only to a caller with a key, but Swagger UI loads it
// without one. So this script loads the document again whenever the key changes. The page's own
// script defines `ui`.
/** @type {string | undefined} */
let loadedWith;

ui.getStore().subscribe(async () => {
  const key = ui.authSelectors.authorized().getIn(["key", "value"]);
  if (key === loadedWith) return;
  loadedWith = key;
  /** @type {Record<string, string>} */
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const text = await (await fetch(ui.specSelectors.url(), { headers })).text();
  if (key === loadedWith) ui.specActions.updateSpec(text);
});
