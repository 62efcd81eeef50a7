// node server.mjs PORT CLIENT_JSON: oidc-provider, whose login form takes the claims that it then vouches for.

import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const [port, client] = [Number(process.argv[2]), JSON.parse(process.argv[3])];
const people = new Map();
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [client],
  claims: { email: ["email", "email_verified"] },
  cookies: { keys: ["only for tests"] },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => people.get(sub) }),
  pkce: { required: () => true },
  renderError: (context, error) => (context.body = error),
});
const protocol = provider.callback();

async function interact(request, response) {
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form method="post"><input name="claims" aria-label="Claims"><button>Vouch</button></form>');
  }
  const claims = JSON.parse(new URLSearchParams(await text(request)).get("claims"));
  if (!claims) return provider.interactionFinished(request, response, { error: "access_denied" });
  people.set(claims.sub, claims);
  const grant = new provider.Grant({ accountId: claims.sub, clientId: client.client_id });
  grant.addOIDCScope("openid email");
  const result = { login: { accountId: claims.sub }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

createServer((request, response) =>
  (request.url.startsWith("/interaction/") ? interact : protocol)(request, response),
).listen(port, "127.0.0.1");
