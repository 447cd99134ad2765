export class Locked extends Error {}

/** A request to the console, which throws the server's own words when it fails. */
export async function api(path, options = {}) {
  const headers = { Authorization: `Bearer ${encodeURI(sessionStorage.getItem("token") ?? "")}` };
  const reply = await fetch(`api/${path}`, { headers, ...options });
  if (reply.ok) return reply;
  const { error } = await reply.json().catch(() => ({ error: `HTTP ${reply.status}` }));
  throw reply.status === 401 ? new Locked(error) : new Error(error);
}
