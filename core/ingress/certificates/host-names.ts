const LABEL = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?";
const DNS_NAME = new RegExp(`^(\\*\\.)?(${LABEL}\\.)*${LABEL}$`);

/** These endings are reserved, or are in common private use and not in the public DNS. */
const PRIVATE_ENDINGS = new Set(
  `local localhost localdomain lan home homelab lab internal intranet private corp arpa test example invalid onion alt
   svc cluster k8s k3s kube docker`.split(/\s+/),
);

export function isWildcard(name: string): boolean {
  return name.startsWith("*.");
}

/** wildcardOf returns the one wildcard that covers a host: `*.example.com` for `shop.example.com`. */
export function wildcardOf(host: string): string {
  return host.replace(/^[^.]*/, "*");
}

/** covers tells whether a certificate with these names is valid for the host. */
export function covers(names: string[], host: string): boolean {
  return names.includes(host) || names.includes(wildcardOf(host));
}

/** isDnsName is true for a host name or a wildcard, and false for an IP address. */
export function isDnsName(name: string): boolean {
  return name.length <= 253 && DNS_NAME.test(name) && !/(^|\.)\d+$/.test(name);
}

/** isPublicName tells whether a public authority could issue a certificate for the name. */
export function isPublicName(name: string): boolean {
  const labels = name.replace(/^\*\./, "").split(".");
  return isDnsName(name) && labels.length > 1 && !PRIVATE_ENDINGS.has(labels.at(-1) ?? "");
}
