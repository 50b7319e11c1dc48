import type { Attempt } from '../../dial/attempt.ts';
import type { Stream } from '../../dial/link.ts';
import { messageOf } from '../../model/problem.ts';
import { type ApiServer, NoAnswer } from './api.ts';
import type { PodEndpoint } from './pods.ts';
import { ApiRefusal } from './refusals.ts';
import { SPDY_PROTOCOL, SpdySession } from './spdy-session.ts';
import { SpdyWire } from './spdy-wire.ts';
import { WEBSOCKET_PROTOCOL, WebSocketWire } from './websocket-wire.ts';
import type { PodWire } from './wire.ts';

/** SPDY costs the node far less for an upload. A WebSocket can confirm a dial. */
export type Protocol = 'SPDY' | 'WebSocket';

/** What the API server and the kubelet say of a pod, a node or their own health, whatever the protocol. */
const PASSING_STATUSES = [404, 500, 503];
const MOST_FREE_SESSIONS = 16;

/** Opens port-forwards on one link. A role or a proxy may allow only one protocol, which then serves for all. */
export class Upgrader {
  readonly api: ApiServer;
  readonly #sockets = new Set<Stream>();
  readonly #log: (line: string) => void;
  /** Sessions with no tenant, and the uid of each one's pod. The latest is last. */
  #free: { readonly uid: string; readonly session: SpdySession }[] = [];
  #refused: Protocol | undefined;

  constructor(api: ApiServer, log: (line: string) => void) {
    this.api = api;
    this.#log = log;
  }

  /** A wire that needs no request, if a session to that pod is free. Start it at once. */
  reuse({ uid, port }: PodEndpoint): SpdyWire | undefined {
    const found = this.#free.findLast((one) => one.uid === uid && one.session.isReusable);
    this.#free = this.#free.filter((one) => one !== found);
    return found && new SpdyWire(found.session, port);
  }

  /** Keeps only the latest `count` of the free sessions. */
  trim(count: number): void {
    for (const { session } of this.#free.splice(0, this.#free.length - count)) session.retire();
  }

  close(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  async open(endpoint: PodEndpoint, wanted: Protocol, attempt: Attempt): Promise<PodWire> {
    const first = wanted === this.#refused ? otherThan(wanted) : wanted;
    const second = otherThan(first);
    let failure: ApiRefusal | NoAnswer;
    try {
      return await this.#upgrade(endpoint, first, attempt);
    } catch (error) {
      if (!mayBeOfProtocol(error)) throw error;
      failure = error;
    }
    const wire = await this.#upgrade(endpoint, second, attempt).catch((error: unknown) => {
      if (!mayBeOfProtocol(error)) throw error;
      throw first === 'SPDY' ? moreTelling(failure, error) : moreTelling(error, failure);
    });
    if (!mayPass(failure) && this.#refused !== first) {
      this.#refused = first;
      this.#log(`Port-forwards use ${second}, since ${first} was refused: ${messageOf(failure)}`);
    }
    return wire;
  }

  async #upgrade(
    { namespace, pod, uid, port }: PodEndpoint,
    protocol: Protocol,
    attempt: Attempt,
  ): Promise<PodWire> {
    const path = `/api/v1/namespaces/${encodeURIComponent(namespace)}/pods/${encodeURIComponent(pod)}/portforward`;
    if (protocol === 'WebSocket') {
      return new WebSocketWire(
        await this.api.openWebSocket(`${path}?ports=${port}`, WEBSOCKET_PROTOCOL, attempt),
      );
    }
    const keep = (session: SpdySession): void => {
      this.#free.push({ uid, session });
      this.trim(MOST_FREE_SESSIONS);
    };
    const socket = await this.api.openSpdy(path, SPDY_PROTOCOL, attempt);
    this.#sockets.add(socket.once('close', () => this.#sockets.delete(socket)));
    return new SpdyWire(new SpdySession(socket, keep), port);
  }
}

function otherThan(protocol: Protocol): Protocol {
  return protocol === 'SPDY' ? 'WebSocket' : 'SPDY';
}

/** A proxy may answer an upgrade that it does not know with any status, or hang up. */
function mayBeOfProtocol(error: unknown): error is ApiRefusal | NoAnswer {
  return error instanceof ApiRefusal ? !error.isOfLogin && error.status !== 429 : error instanceof NoAnswer;
}

function mayPass(error: ApiRefusal | NoAnswer): boolean {
  return error instanceof NoAnswer || PASSING_STATUSES.includes(error.status);
}

/** A pod that is gone matters more than a verb that only the other protocol needs. */
function moreTelling(ofSpdy: ApiRefusal | NoAnswer, ofWebSocket: ApiRefusal | NoAnswer): Error {
  const lacksVerb = ofSpdy instanceof ApiRefusal && ofSpdy.isOfRole;
  return [ofWebSocket, ofSpdy].find(mayPass) ?? (lacksVerb ? ofSpdy : ofWebSocket);
}
