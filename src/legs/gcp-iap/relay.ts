// Opens and resumes connections through IAP's relay, and explains its refusals.
import type { Attempt } from '../../dial/attempt.ts';
import type { LegContext } from '../../dial/leg.ts';
import { runAttempt } from '../../dial/shared-work.ts';
import { type Address, formatAddress } from '../../model/address.ts';
import { JumphostError, type Problem, problemOf } from '../../model/problem.ts';
import { Backoff } from '../../net/backoff.ts';
import { batchWrites } from '../../net/batch-writes.ts';
import { UpgradeRefused } from '../../net/websocket.ts';
import { quoted } from '../../system/redact.ts';
import type { GoogleApi } from './api.ts';
import { checkInstance } from './instance.ts';
import { denied, googleUnreachable, notFound, refused } from './problems.ts';
import { pathOf } from './spec.ts';
import { type Closing, hangUp, IapStream } from './stream.ts';

const CLOSE = { cannotConnect: 4003, reauthenticate: 4004, notAuthorized: 4033, notFound: 4047 } as const;
/** The relay has forgotten the session, cannot rewind it, or no longer finds or allows its target. */
const PAST_RESUMING = [4001, 4074, 4051, CLOSE.notFound, CLOSE.notAuthorized, CLOSE.cannotConnect];
/** A relay that takes a session back, and drops it again before anything has moved, gets this many tries. */
const FRUITLESS_RESUMES = 8;
const OPENING_TRIES = 3;
const SOCKET = { protocols: ['relay.tunnel.cloudproxy.app'], maxMessageBytes: 128 * 1024 };

/** Nothing is sent before the relay's greeting, so a fault on the way there is safe to retry. */
export async function openStream(
  api: GoogleApi,
  context: LegContext,
  target: Address,
  attempt: Attempt,
): Promise<IapStream> {
  const backoff = new Backoff();
  for (let tries = 1; ; tries++) {
    try {
      return await openOnce(api, context, target, attempt);
    } catch (error) {
      const { code, transient } = problemOf(error);
      if (tries === OPENING_TRIES || !transient || !['google-unreachable', 'google-refused'].includes(code))
        throw error;
    }
    await backoff.pause(attempt.ended);
  }
}

/** `target.host` is ignored for an instance. */
async function openOnce(
  api: GoogleApi,
  context: LegContext,
  target: Address,
  attempt: Attempt,
): Promise<IapStream> {
  const { place, keepaliveMs } = api.spec;
  const name = 'group' in place ? formatAddress(target) : `port ${target.port} of ${place.instance}`;
  const lost = (what: string): Problem => ({
    code: 'connection-lost',
    stage: 'forward',
    cause: `For ${name}, IAP ${what}.`,
    remedy: 'Try again. If it recurs, check the network, and any proxy on the way to Google.',
    transient: true,
  });
  const unreachable = (what: string): Problem => ({
    code: 'target-unreachable',
    stage: 'forward',
    cause: `IAP ${what} ${name}.`,
    remedy:
      `Check that something listens there, and not only on loopback, and that a firewall rule admits 35.235.240.0/20 ` +
      `to port ${target.port}. If it is still booting, raise connect_timeout.`,
    tunnelSetting: 'target',
    transient: true,
  });
  const stream = new IapStream({ keepaliveMs, lost, resume: resumerOf(api, context, lost) });
  const query = { ...place, ...('group' in place && { host: target.host }), port: String(target.port) };
  try {
    const closing = await dialRelay(api, stream, 'connect', query, attempt, () =>
      unreachable('got no answer in time from'),
    );
    if (!closing) return batchWrites(stream);
    if (closing.code === CLOSE.notAuthorized) {
      const { origin } = await api.credentials.get(attempt);
      const group = 'group' in place ? ` Check that the group lists ${target.host}.` : '';
      const remedy = `Grant them roles/iap.tunnelResourceAccessor there, and check its conditions.${group}`;
      throw denied(`The credentials from ${origin} may not tunnel to ${name} (${pathOf(place)}).`, remedy);
    }
    if (closing.code !== CLOSE.notFound && closing.code !== CLOSE.cannotConnect) {
      throw new JumphostError(googleUnreachable(lost(describeClosing(closing)).cause, true));
    }
    // The relay says the same of an instance that is stopped. Only that explanation is worth more than its own.
    if ('instance' in place) {
      await checkInstance(api, place, attempt).catch((error: unknown) => {
        if (problemOf(error).code === 'google-instance') throw error;
      });
    }
    throw closing.code === CLOSE.notFound
      ? notFound(place)
      : new JumphostError(unreachable('cannot connect to'));
  } catch (error) {
    stream.destroy();
    throw error;
  }
}

function describeClosing({ code, reason }: Closing): string {
  return `closed the WebSocket (${[`code ${code}`, reason].filter(Boolean).join(': ')})`;
}

/** Resolves to false once the relay has greeted the stream, else to how it closed the WebSocket. */
function dialRelay(
  api: GoogleApi,
  stream: IapStream,
  action: 'connect' | 'reconnect',
  query: Record<string, string>,
  attempt: Attempt,
  silence: () => Problem,
): Promise<Closing | false> {
  const url = new URL(
    `${api.spec.endpoints.relay}${action}?${new URLSearchParams({ ...query, newWebsocket: 'True' }).toString()}`,
  );
  return api.withToken(attempt, async (credentials) => {
    const headers = { ...api.headersFor(credentials), origin: 'bot:iap-tunneler' };
    let socket;
    try {
      socket = await api.transport.webSocket(url, { ...SOCKET, headers }, attempt);
    } catch (error) {
      if (!(error instanceof UpgradeRefused)) throw error;
      if (error.status === 401) return undefined;
      if (error.status === 404) throw notFound(api.spec.place);
      const cause = `${url.host} answered the request for a WebSocket with status ${error.status}.`;
      if (error.status !== 403) throw refused(cause, error.status);
      throw new JumphostError({
        ...googleUnreachable(cause, false),
        remedy: `Have the proxy or firewall on the way allow WebSockets to ${url.host}.`,
      });
    }
    try {
      attempt.waitFor(silence);
      const closing = await attempt.until(stream.attach(socket));
      if (!closing) return false;
      return closing.code === CLOSE.reauthenticate
        ? undefined
        : { ...closing, reason: quoted(closing.reason, [credentials.token]) };
    } catch (error) {
      // A late greeting must not win the stream. A goodbye would end the session, which the next try may yet resume.
      socket.removeAllListeners('message');
      if (action === 'connect' || stream.destroyed) hangUp(socket);
      else socket.terminate();
      throw error;
    }
  });
}

function resumerOf(
  api: GoogleApi,
  context: LegContext,
  lost: (what: string) => Problem,
): (stream: IapStream, closing: Closing, signal: AbortSignal) => Promise<void> {
  const { place, keepaliveMs } = api.spec;
  const limitMs = context.route.connectTimeoutMs;
  let last = { progress: -1, at: 0, tries: 0 };
  return (stream, { code }, signal) =>
    runAttempt(limitMs, signal, async (attempt) => {
      const failure = (why: string): Problem => lost(`${describeClosing({ code, reason: '' })}, and ${why}`);
      const progress = stream.received + stream.delivered;
      const isFruitless =
        progress === last.progress && performance.now() - last.at < Math.max(keepaliveMs, 1000);
      last = { progress, at: performance.now(), tries: isFruitless ? last.tries + 1 : 0 };
      if (PAST_RESUMING.includes(code) || last.tries >= FRUITLESS_RESUMES)
        throw new JumphostError(failure('the connection cannot be resumed'));
      if (code === CLOSE.reauthenticate) api.credentials.drop(await api.credentials.get(attempt));

      const silence = (): Problem => failure('did not resume the connection in time');
      const reword = (problem: Problem): Problem =>
        problem.transient ? { ...silence(), cause: `${silence().cause} ${problem.cause}` } : problem;
      const where: Record<string, string> =
        'group' in place ? { region: place.region } : { zone: place.zone };
      const backoff = new Backoff();
      for (let tries = 0; ; tries++) {
        if (tries > 0) await backoff.pause(attempt.ended);
        const query = { sid: stream.sessionId, ack: String(stream.received), ...where };
        let closing;
        try {
          closing = await attempt.part({ reword }, (part) => {
            // A try that falls into the same silence as the old WebSocket must leave time for another.
            const timer = setTimeout(() => part.timeOut(), limitMs / 3);
            return dialRelay(api, stream, 'reconnect', query, part, silence).finally(() =>
              clearTimeout(timer),
            );
          });
        } catch (error) {
          if (!problemOf(error).transient) throw error;
          continue;
        }
        if (!closing) break;
        if (PAST_RESUMING.includes(closing.code))
          throw new JumphostError(failure(`refused to resume the connection (code ${closing.code})`));
      }
      context.log(`${context.hop}: resumed a connection after code ${code}.`);
    });
}
