import { digest } from "../../lib/digest";

/** Traefik makes an RSA key for each such store at a reload, which takes about 150 ms. */
const MOST_STORES = 3;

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
    group.slice(0, 1).map((first) => ({
      ...first,
      names: group.flatMap(({ names }) => names).sort(),
      placedAt: Math.max(...group.map(({ placedAt }) => placedAt)),
    })),
  );
}

export interface OrdersConfig {
  routers: Record<string, object>;
  stores: Record<string, object>;
  /** The other orders must wait for a later file. */
  written: Order[];
}

/**
 * configOf writes orders as routers that no request reaches. Traefik ignores such a router if a certificate that it has
 * covers the names, so then the order is written as a TLS store's default certificate.
 */
export function configOf(orders: Order[], isCovered: (name: string) => boolean): OrdersConfig {
  const config: OrdersConfig = { routers: {}, stores: {}, written: [] };
  for (const order of orders) {
    const { resolver, names, placedAt } = order;
    const key = `podwright-acme-${digest(`${resolver} ${names} ${placedAt}`).slice(0, 16)}`;
    const domain = { main: names[0], sans: names.length > 1 ? names.slice(1) : undefined };
    if (!names.some(isCovered)) {
      const tls = { certResolver: resolver, domains: [domain] };
      config.routers[key] = {
        entryPoints: ["internal"],
        rule: `Host(\`${key}.invalid\`)`,
        service: "noop@internal",
        tls,
      };
    } else if (Object.keys(config.stores).length < MOST_STORES) {
      config.stores[key] = { defaultGeneratedCert: { resolver, domain } };
    } else continue;
    config.written.push(order);
  }
  return config;
}
