import type { FrontDoorSettings } from "../../model/route";
import type { RouteObjects } from "../plan";
import { ACME_FILES } from "./dns-providers";
import { isPrivateAuthority, type Resolver, readIssuers } from "./issuers";

/** The proxy's pod has its claim in this folder. */
export const ACME_DATA = "/data";
/** The proxy's container must have its pod's UID in this variable, since each pod has a storage file of its own. */
export const POD_UID_VARIABLE = "POD_UID";

export interface AcmeSetup {
  /** These are Traefik's flags, in which Kubernetes' `$(NAME)` is still to be expanded. They hold no Secret's value. */
  args: string[];
  env: Record<string, string>;
  /** These are the files in `ACME_FILES`, by name. */
  files: Record<string, string>;
}

/**
 * acmeSetup returns the proxy's static configuration for ACME. It depends only on the issuers, their Secrets and the
 * settings, so a new host or Certificate does not replace the proxy. With no resolver, no authority is contacted.
 */
export function acmeSetup(objects: RouteObjects, settings: FrontDoorSettings): AcmeSetup {
  const setup: AcmeSetup = { args: [], env: {}, files: {} };
  const { resolvers } = readIssuers(objects, settings);
  // `readFailures` reads the results of orders from the log.
  if (resolvers.size > 0) setup.args.push("--log.format=json");
  for (const resolver of [...resolvers.values()].sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const { name, caBundle, binding, provider } = resolver;
    const prefix = `--certificatesResolvers.${name}.acme`;
    setup.args.push(`${prefix}.storage=${ACME_DATA}/$(${POD_UID_VARIABLE}).json`);
    for (const [option, value] of Object.entries(optionsOf(resolver)))
      if (value) setup.args.push(`${prefix}.${option}=${value.replaceAll("$", () => "$$")}`);
    for (const [variable, value] of Object.entries(provider?.env ?? {})) if (value) setup.env[variable] = value;
    if (binding) setup.env[`TRAEFIK_CERTIFICATESRESOLVERS_${name.toUpperCase()}_ACME_EAB_HMACENCODED`] = binding.key;
    Object.assign(setup.files, provider?.files, caBundle && { [`${name}.pem`]: caBundle });
  }
  return setup;
}

function optionsOf(resolver: Resolver): Record<string, string | undefined> {
  const { name, server, email, preferredChain, profile, caBundle, binding, provider } = resolver;
  return {
    caServer: server,
    email,
    preferredChain,
    profile,
    keyType: "EC256",
    certificatesDuration: String(lifetimeHoursOf(resolver)),
    caCertificates: caBundle && `${ACME_FILES}/${name}.pem`,
    "eab.kid": binding?.keyID,
    "httpChallenge.entryPoint": provider ? undefined : "web",
    "dnsChallenge.provider": provider?.name,
  };
}

/**
 * Traefik renews by the lifetime that it is told, not by the certificate's own. For 90 days it checks daily and renews
 * 30 days ahead. A private authority such as step-ca may give one day: then it checks every 10 minutes, 6 hours ahead.
 * For the 160 hours of the profile `shortlived`, it checks every 2 hours and renews 2 days ahead.
 */
function lifetimeHoursOf(resolver: Resolver): number {
  if (isPrivateAuthority(resolver)) return 24;
  return resolver.profile === "shortlived" ? 160 : 90 * 24;
}
