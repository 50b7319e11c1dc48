// When two routes may have one login.
import type { Route } from './route.ts';

function isRoute(value: unknown): value is Route {
  const { paths, retryLogin } = (value ?? {}) as Partial<Route>;
  return Array.isArray(paths) && retryLogin !== undefined;
}

/** Applies `changes` at any depth, since a leg may hold a route of its own. A digest stands for its command. */
function routeAsJson(route: Route | null, changes: Partial<Route> = {}): string {
  return JSON.stringify(route, (_, value: unknown) => {
    if (!isRoute(value)) return value;
    const { askpass, reruns } = value;
    return {
      ...value,
      askpass: askpass && { digest: askpass.digest },
      reruns: reruns?.map(({ digest }) => ({ digest })),
      ...changes,
    };
  });
}

/** Equal for routes that any runs may share. */
export function routeKey(route: Route | null): string {
  return routeAsJson(route);
}

/** Only what picks the machines and the credentials: not how long to wait or to stay, nor who types the answers. */
export function loginPartOf(route: Route): Route {
  const changes = { askpass: undefined, connectTimeoutMs: 0, retryLogin: false, lingerMs: 0 };
  return JSON.parse(routeAsJson(route, changes)) as Route;
}

export function isSameLogin(one: Route, other: Route): boolean {
  return routeKey(loginPartOf(one)) === routeKey(loginPartOf(other));
}
