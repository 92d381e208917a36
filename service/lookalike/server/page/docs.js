// The API's reference: Swagger UI on the server's own OpenAPI document.

import { get } from "./api.js";
import { problem } from "./dom.js";
import { storedKey } from "./key.js";

const main = document.querySelector("main");
try {
  const ui = SwaggerUIBundle({
    spec: await get("openapi.json"),
    domNode: main,
    validatorUrl: null, // its default is another site
    onComplete: () => storedKey() && ui.preauthorizeApiKey("key", storedKey()),
  });
} catch (error) {
  main.replaceChildren(problem(error));
}
