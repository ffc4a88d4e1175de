import type { CertificateView, RouteView } from "../../model/route";
import { formatSeries, oneOf, type Series, seconds } from "./series";

/** The states are ordered from worst to best. */
const STATES: RouteView["state"][] = ["Failed", "NoReadyPods", "NotListening", "NotServed", "Ready"];

const CERTIFICATE_SERIES: Series<[host: string, certificate: CertificateView]>[] = [
  [
    "podwright_certificate_expiration_timestamp_seconds",
    "When the host's certificate ends.",
    ([, { expiresAt }]) => seconds(expiresAt),
  ],
  [
    "podwright_certificate_ready",
    "Whether the host has a certificate of its own, with no failed order or renewal.",
    ([, { source, problem }]) => source !== "none" && problem === undefined,
  ],
];

/** Renders the state of each URL, and of each host's certificate. */
export function routeMetrics(routes: RouteView[]): string {
  // Rules that differ only in a header or a method share a URL. The worst of them is put into the map last.
  const bestFirst = routes.toSorted((a, b) => STATES.indexOf(b.state) - STATES.indexOf(a.state));
  const urls = new Map(bestFirst.map((route) => [JSON.stringify(routeLabels(route)), route]));
  const certificates = new Map(
    routes.flatMap(({ url, certificate }) => (certificate ? [[hostOf(url), certificate]] : [])),
  );
  return (
    formatSeries([...urls.values()], routeLabels, [
      ["podwright_route_state", "Whether the URL is answered.", ({ state }) => oneOf("state", STATES, state)],
    ]) + formatSeries([...certificates], ([host]) => ({ host }), CERTIFICATE_SERIES)
  );
}

function routeLabels({ owner: { namespace, kind, name }, url }: RouteView): Record<string, string> {
  return { namespace, kind, route: name, url };
}

/** A route's host may be `*`, so its URL is not always one that `URL` can parse. */
function hostOf(url: string): string {
  return /\/\/([^/:]*)/.exec(url)?.[1] ?? url;
}
