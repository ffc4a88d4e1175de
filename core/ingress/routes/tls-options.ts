import { isObject } from "../../lib/json";
import { objectLabel } from "../../manifests/kinds";
import type { TlsOption, TraefikReference } from "../../model/route-objects";
import { checkKnownFields, type RouteContext } from "./draft";
import { needReferenced } from "./lookup";
import { closeRoute } from "./problem";

const HARMLESS =
  /^(minVersion|maxVersion|cipherSuites|curvePreferences|sniStrict|alpnProtocols|preferServerCipherSuites|disableSessionTickets)$/;

/**
 * checkTlsOptions closes a route whose TLSOption asks for clients' certificates. Traefik applies options to a whole
 * host, and falls back to none if two routers disagree, so any other route could take that guard away.
 */
export function checkTlsOptions(context: RouteContext, reference: TraefikReference | undefined): void {
  const isDefault = reference === undefined || reference.name === "default";
  const options: TlsOption[] = isDefault
    ? context.objects.all("TLSOption").filter(({ metadata }) => metadata.name === "default")
    : [needReferenced(context.objects, "TLSOption", reference, context.owner.namespace)];
  for (const option of options) {
    checkKnownFields(option);
    const label = `the ${objectLabel(option.kind, option.metadata)}`;
    if (!isObject(option.spec) || !Object.keys(option.spec).every((field) => HARMLESS.test(field))) {
      closeRoute(`${label} may ask for clients' certificates, which the front door does not check. Use another guard`);
    }
    if (!isDefault) context.note(`${label} is not applied: the front door has Traefik's default TLS settings`);
  }
}
