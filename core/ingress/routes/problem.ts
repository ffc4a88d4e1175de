/** A RouteProblem says why a route cannot be served as it is written, and what to do. It never quotes a Secret. */
export class RouteProblem extends Error {}

/** closeRoute ends the translation of the current route, which then answers 503. */
export function closeRoute(message: string): never {
  throw new RouteProblem(message);
}

/** problemOf hides the words of an unexpected error, which could hold a Secret's value. */
export function problemOf(error: unknown): string {
  if (error instanceof RouteProblem) return error.message;
  return "it could not be translated, which is a fault in podwright. Please report it";
}

// Traefik reads its file as YAML, which forbids these characters or takes them for line ends. Its decoder splits lists
// at U+2551.
const UNREADABLE = /[\u007f-\u009f\u2028\u2029\u2551\ufeff\ufffe\uffff]|\p{Surrogate}/u;

/** checkReadable closes a route that has a character for which Traefik would refuse the file of all apps. */
export function checkReadable(value: unknown): void {
  if (typeof value === "string" && UNREADABLE.test(value)) {
    closeRoute("it has a control character that the proxy cannot read. Remove it");
  }
  if (value instanceof Object) for (const member of Object.values(value)) checkReadable(member);
}
