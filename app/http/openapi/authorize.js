// The document names collections only to a caller with a key, and Swagger UI loads it without one.
// So load it again whenever the key changes. `ui` is made by the page's own script.
let loadedWith;

ui.getStore().subscribe(async () => {
  const key = ui.authSelectors.authorized().getIn(["key", "value"]);
  if (key === loadedWith) return;
  loadedWith = key;
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const text = await (await fetch(ui.specSelectors.url(), { headers })).text();
  if (key === loadedWith) ui.specActions.updateSpec(text);
});
