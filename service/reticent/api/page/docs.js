// The API's reference. Its examples are those of the models that its reader may use, so the
// document is fetched with the reader's session, and again whenever they give or drop a key.

const { person } = await fetch("auth/session")
  .then((reply) => reply.json())
  .catch(() => ({}));

function show(key) {
  // Swagger UI keeps what it once put into a request's body, so it has to start afresh.
  const domNode = document.createElement("div");
  document.body.replaceChildren(domNode);
  const wrapActions = {
    authorize: (authorize) => (given) =>
      given.key.value === key ? authorize(given) : show(given.key.value),
    logout: () => () => show(),
  };
  const ui = SwaggerUIBundle({
    domNode,
    url: new URL("openapi.json", location).href,
    validatorUrl: null, // its badge is on another host
    tryItOutEnabled: true,
    deepLinking: true,
    showExtensions: true,
    showCommonExtensions: true,
    plugins: [() => ({ statePlugins: { auth: { wrapActions } } })],
    requestInterceptor(request) {
      if (key) request.headers.Authorization = `Bearer ${key}`;
      else if (person) request.headers["X-Reticent-Person"] = person.id;
      return request;
    },
    onComplete: () => key && ui.preauthorizeApiKey("key", key),
  });
}

show();
