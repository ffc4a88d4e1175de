import { digest } from "../../lib/digest";
import { covers } from "./host-names";

export interface Order {
  resolver: string;
  names: string[];
  /** A new try must change the proxy's file, since Traefik orders only when it reloads. */
  placedAt: number;
}

/** A wildcard and its domain are proved by the same TXT record, so as two orders they would overwrite each other's. */
export function withDomainsJoined(orders: Order[]): Order[] {
  const groups = Map.groupBy(orders, ({ resolver, names }) => `${resolver} ${names}`.replace(" *.", " "));
  return [...groups.values()].flatMap((group) =>
    group.slice(0, 1).map((first) => ({ ...first, names: group.flatMap(({ names }) => names).sort() })),
  );
}

/**
 * configOf writes orders as routers that no request reaches. Traefik ignores such a router if any certificate covers its
 * names, so then the order is a TLS store's default certificate. That is not the rule, as it slows each reload.
 */
export function configOf(
  orders: Order[],
  loadedNames: string[],
): { routers: Record<string, object>; stores: Record<string, object> } {
  const config: ReturnType<typeof configOf> = { routers: {}, stores: {} };
  for (const order of orders) {
    const { resolver, names, placedAt } = order;
    const key = `podwright-acme-${digest(`${resolver} ${names} ${placedAt}`).slice(0, 16)}`;
    const domain = { main: names[0], sans: names.length > 1 ? names.slice(1) : undefined };
    const others = [...loadedNames, ...orders.flatMap((other) => (other === order ? [] : other.names))];
    if (names.some((name) => covers(others, name))) config.stores[key] = { defaultGeneratedCert: { resolver, domain } };
    else
      config.routers[key] = {
        entryPoints: ["internal"],
        rule: `Host(\`${key}.invalid\`)`,
        service: "noop@internal",
        tls: { certResolver: resolver, domains: [domain] },
      };
  }
  return config;
}
