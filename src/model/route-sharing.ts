// When two routes may have one login.
import type { Route } from './route.ts';

function isRoute(value: unknown): value is Route {
  return Array.isArray((value as Partial<Route> | null | undefined)?.paths);
}

/** A leg may hold a route of its own, so `view` is applied at any depth. */
function routeAsJson(route: Route | null, view: (route: Route) => object): string {
  return JSON.stringify(route, (_, value: unknown) => (isRoute(value) ? view(value) : value));
}

/** Equal for routes that any runs may share. */
export function routeKey(route: Route | null): string {
  return routeAsJson(route, (one) => ({ ...one, reruns: undefined, askpass: one.askpass?.digest }));
}

/** Only what picks the machines and the credentials: not how long to wait or to stay, nor who types the answers. */
export function loginPartOf(route: Route): Route {
  const view = (one: Route): Route => ({
    ...one,
    reruns: undefined,
    askpass: undefined,
    connectTimeoutMs: 0,
    retryLogin: false,
    lingerMs: 0,
  });
  return JSON.parse(routeAsJson(route, view)) as Route;
}

export function isSameLogin(one: Route, other: Route): boolean {
  return routeKey(loginPartOf(one)) === routeKey(loginPartOf(other));
}
