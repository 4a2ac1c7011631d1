// A program on the types that openapi-typescript makes from /openapi.json.

import createClient from "openapi-fetch";
import type { paths } from "./lodestore.js";

export async function run(baseUrl: string, key: string) {
  const client = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${key}` } });
  const geo = { path: { collection: "geo" } };
  const one = "/v1/collections/{collection}/documents/{id}";
  const params = { path: { collection: "geo", id: "192.0.2.0/24" } };

  await client.POST("/v1/collections/{collection}/documents", {
    params: geo,
    body: { cidr: "192.0.2.0/24", region: "made" },
  });
  const read = await client.GET(one, { params });
  const replaced = await client.PUT(one, { params, body: { cidr: "192.0.2.0/24", region: "replaced" } });
  const patched = await client.PATCH(one, { params, body: { region: "patched" } });
  const page = await client.POST("/v1/collections/{collection}/find", {
    params: geo,
    body: { filter: { region: "patched" } },
  });
  const match = await client.GET("/v1/collections/{collection}/lookup/{ip}", {
    params: { path: { collection: "geo", ip: "192.0.2.7" } },
  });
  await client.DELETE(one, { params });
  const gone = await client.GET(one, { params });
  return [
    read.data?.region,
    replaced.data?.region,
    patched.data?.region,
    page.data?.documents.map((it) => it._id),
    match.data?._id,
    gone.error?.code,
  ];
}
