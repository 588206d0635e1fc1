// A real OpenID Connect provider, npm's oidc-provider, with three made-up people.
//   node provider.mjs NODE_PREFIX ISSUER_PORT PAGE_URL
// Its own forms load a font from the internet, so those here take their place.

import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const [prefix, port, page] = process.argv.slice(2);
const library = pathToFileURL(`${prefix}/node_modules/oidc-provider/lib/index.js`);
const { default: Provider } = await import(library);

const PEOPLE = {
  "a.okafor": { name: "Adaeze Okafor", roles: ["clinician"] },
  "b.lee": { name: "Bo Lée-Østergaard van der Merwe", roles: ["clinician", "officer"] },
  visitor: { name: "A Visitor", roles: ["canteen"] },
};
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const html = (body) => `<!doctype html><link rel="icon" href="data:,"><title>Hospital</title>${body}`;

const provider = new Provider(`http://localhost:${port}`, {
  clients: [
    {
      client_id: "reticent",
      client_secret: "s3cret~+/ =",
      redirect_uris: [`${page}auth/callback`],
      post_logout_redirect_uris: [page],
    },
  ],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: ["for tests"] },
  pkce: { required: () => true },
  claims: { openid: ["sub"], profile: ["name", "preferred_username", "roles"] },
  findAccount: (_, id) => ({
    accountId: id,
    claims: () => ({ sub: id, preferred_username: id, ...PEOPLE[id] }),
  }),
  async loadExistingGrant({ oidc }) {
    const { accountId } = oidc.session;
    const grant = new oidc.provider.Grant({ clientId: oidc.client.clientId, accountId });
    grant.addOIDCScope("openid profile");
    await grant.save();
    return grant;
  },
  features: {
    devInteractions: { enabled: false },
    rpInitiatedLogout: {
      logoutSource(context, form) {
        const leaving = context.oidc.entities.IdTokenHint?.payload.sub;
        const button = `<button form="op.logoutForm" name="logout" value="yes">`;
        context.body = html(`${form}${button}Log out ${leaving}</button>`);
      },
    },
  },
});

const standard = provider.callback();
createServer(async (request, response) => {
  if (!request.url.startsWith("/interaction/")) return standard(request, response);
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end(html(`<form method="post"><input name="user" aria-label="User"></form>`));
  }
  const accountId = new URLSearchParams(await text(request)).get("user");
  const result = accountId ? { login: { accountId } } : { error: "access_denied" };
  return provider.interactionFinished(request, response, result);
}).listen(port, "127.0.0.1", () => console.log("listening"));
