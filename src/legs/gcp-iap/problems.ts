import { JumphostError, type Problem } from '../../model/problem.ts';
import type { HttpAnswer } from '../../net/http.ts';
import { quoted } from '../../system/redact.ts';
import { fieldsOf, objectIn, stringOrEmpty } from '../cloud/json.ts';
import { BLOCK, type IapSpec, pathOf } from './spec.ts';

export function googleUnreachable(cause: string, transient: boolean): Problem {
  const remedy =
    'Check that this machine reaches Google Cloud. Behind a proxy, set HTTPS_PROXY, and name its certificate ' +
    'authority in SSL_CERT_FILE.';
  return { code: 'google-unreachable', stage: 'connect', cause, remedy, transient };
}

export function noCredentials(cause: string, remedy: string): JumphostError {
  return new JumphostError({ code: 'google-credentials', stage: 'login', cause, remedy, transient: false });
}

export function denied(cause: string, remedy: string): JumphostError {
  return new JumphostError({ code: 'google-denied', stage: 'login', cause, remedy, transient: false });
}

/** A refusal that no setting of the provider's explains. Throttling and faults on Google's side may pass. */
export function refused(cause: string, status: number): JumphostError {
  const transient = status === 409 || status === 429 || status >= 500;
  const remedy = transient
    ? 'Try again, or raise connect_timeout.'
    : 'Check the settings that the message names.';
  return new JumphostError({ code: 'google-refused', stage: 'connect', cause, remedy, transient });
}

/** What is not there yet may be by the next try. `state` completes a sentence about the instance or group. */
export function unavailable(place: IapSpec['place'], state: string, remedy: string): JumphostError {
  return new JumphostError({
    code: 'google-instance',
    stage: 'resolve',
    cause: `${pathOf(place)} ${state}.`,
    remedy: `${remedy} If it is on its way, raise connect_timeout.`,
    bastionSetting: [BLOCK, 'group' in place ? 'dest_group' : 'instance'],
    transient: true,
  });
}

export function notFound(place: IapSpec['place']): JumphostError {
  const settings =
    'group' in place ? '`region`, `network` and `dest_group`' : '`zone`, `instance` and `interface`';
  return unavailable(place, 'was not found', `Check \`project\`, ${settings}.`);
}

/** A sentence with the error of an API or of an OAuth endpoint. */
export function wordsOf({ status, body }: HttpAnswer, secrets: readonly string[]): string {
  const { error, error_description: description } = objectIn(body);
  const words = [
    `status ${status}`,
    stringOrEmpty(error),
    stringOrEmpty(fieldsOf(error).message ?? description),
  ];
  return `It said: ${quoted(words.filter(Boolean).join(': '), secrets)}.`;
}
