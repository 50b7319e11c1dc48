// The three calls of a session, and its WebSocket.
import { randomUUID } from 'node:crypto';
import type { Attempt } from '../../dial/attempt.ts';
import type { Address } from '../../model/address.ts';
import { JumphostError } from '../../model/problem.ts';
import type { WebSocket } from '../../net/websocket.ts';
import type { AwsClient } from '../aws/client.ts';
import { type Fields, stringOrEmpty } from '../cloud/json.ts';
import { AwsRefused, awsUnreachable, noInstance } from '../aws/problems.ts';
import { CLIENT_VERSION, isInstanceItself } from './handshake.ts';
import type { SsmSpec } from './spec.ts';

/** Opens one WebSocket of a session. */
export interface Ticket {
  readonly sessionId: string;
  readonly url: string;
  readonly token: string;
}

function ticketIn({ SessionId, StreamUrl, TokenValue }: Fields): Ticket {
  return {
    sessionId: stringOrEmpty(SessionId),
    url: stringOrEmpty(StreamUrl),
    token: stringOrEmpty(TokenValue),
  };
}

function usualDocument({ isCarrier }: SsmSpec, { host }: Address): string {
  if (isCarrier) return 'AWS-StartSSHSession';
  return isInstanceItself(host)
    ? 'AWS-StartPortForwardingSession'
    : 'AWS-StartPortForwardingSessionToRemoteHost';
}

/** A document of the user's may fix the host or the port, and then refuses that parameter. The handshake checks both. */
function parametersToTry({ document }: SsmSpec, { host, port }: Address): object[] {
  const [withHost, withPort] = [{ host: [host] }, { portNumber: [String(port)] }];
  const withBoth = { ...withHost, ...withPort };
  if (document === undefined) return [isInstanceItself(host) ? withPort : withBoth];
  return [withBoth, withPort, withHost, {}];
}

export async function startSession(
  client: AwsClient,
  spec: SsmSpec,
  instanceId: string,
  target: Address,
  attempt: Attempt,
): Promise<Ticket> {
  const input = {
    Target: instanceId,
    DocumentName: spec.document ?? usualDocument(spec, target),
    Reason: spec.reason,
  };
  let firstRefusal: unknown;
  for (const Parameters of parametersToTry(spec, target)) {
    try {
      return ticketIn(await client.call('ssm', 'StartSession', { ...input, Parameters }, attempt));
    } catch (error) {
      const code = error instanceof AwsRefused ? error.refusal.code : '';
      if (code === 'TargetNotConnected' || code === 'InvalidTarget') {
        throw noInstance(
          spec.block,
          'id' in spec.instance ? 'instance_id' : 'instance_tags',
          `${instanceId} is not connected to Systems Manager in ${client.region}, in the account of ${await client.caller(attempt)} (${code}).`,
          'Check the region and the account, that the instance runs the SSM Agent with a role that allows it, and that it reaches SSM.',
        );
      }
      if (!/^(InvalidParameters|ValidationException)/.test(code)) throw error;
      firstRefusal ??= error;
    }
  }
  throw firstRefusal;
}

/** Undefined if the session is over. */
export async function resumeSession(
  client: AwsClient,
  last: Ticket,
  attempt: Attempt,
): Promise<Ticket | undefined> {
  const { url, token } = ticketIn(
    await client.call('ssm', 'ResumeSession', { SessionId: last.sessionId }, attempt),
  );
  return token ? { sessionId: last.sessionId, url: url || last.url, token } : undefined;
}

export async function terminateSession(
  client: AwsClient,
  { sessionId }: Ticket,
  attempt: Attempt,
): Promise<void> {
  await client.call('ssm', 'TerminateSession', { SessionId: sessionId }, attempt);
}

export async function openDataChannel(
  client: AwsClient,
  ticket: Ticket,
  clientId: string,
  attempt: Attempt,
): Promise<WebSocket> {
  const schemes = client.endpoint('ssm').protocol === 'http:' ? /^wss?:\/\// : /^wss:\/\//;
  if (!schemes.test(ticket.url) || !URL.canParse(ticket.url)) {
    throw new JumphostError(
      awsUnreachable(`${client.endpoint('ssm').host} gave no wss:// URL for the session.`, false),
    );
  }
  const socket = await client.webSocket(
    'ssmmessages:OpenDataChannel',
    new URL(ticket.url),
    'headers',
    attempt,
  );
  socket.send(
    JSON.stringify({
      MessageSchemaVersion: '1.0',
      RequestId: randomUUID(),
      TokenValue: ticket.token,
      ClientId: clientId,
      ClientVersion: CLIENT_VERSION,
    }),
  );
  return socket;
}
