import { JumphostError, type Problem } from '../../model/problem.ts';
import { printable } from '../../system/printable.ts';
import { quoted } from '../../system/redact.ts';

/** What AWS said when it refused a request. */
export interface AwsRefusal {
  /** As IAM names it, such as `ssm:StartSession`. */
  readonly action: string;
  readonly status: number;
  /** Such as `TargetNotConnected`. A refused WebSocket has none. */
  readonly code: string;
  readonly message: string;
}

export class AwsRefused extends JumphostError {
  readonly refusal: AwsRefusal;

  constructor(refusal: AwsRefusal, problem: Problem) {
    super(problem);
    this.refusal = refusal;
  }
}

const BAD_CREDENTIALS =
  /^(ExpiredToken|InvalidClientTokenId|UnrecognizedClient|InvalidSignature|SignatureDoesNotMatch|AuthFailure|RequestExpired|IncompleteSignature)/;

export function noCredentials(cause: string, remedy: string, transient = false): JumphostError {
  return new JumphostError({ code: 'aws-credentials', stage: 'login', cause, remedy, transient });
}

export function isBadCredentials({ code }: AwsRefusal): boolean {
  return BAD_CREDENTIALS.test(code);
}

/** Throttling, or a fault on AWS's side. */
export function isPassing({ code, status }: AwsRefusal): boolean {
  return status === 429 || status >= 500 || /Throttl|RequestLimitExceeded|TooManyRequests/.test(code);
}

/** `caller` says whose credentials were used. */
export function refused(refusal: AwsRefusal, caller: string, secrets: readonly string[]): AwsRefused {
  const { action, status, code } = refusal;
  const words = [printable(code, 80) || `status ${status}`, quoted(refusal.message, secrets)];
  const said = `AWS said: ${words.filter(Boolean).join(': ')}.`;
  const as = (problem: Problem): AwsRefused => new AwsRefused(refusal, problem);
  if (isBadCredentials(refusal)) {
    return as({
      code: 'aws-credentials',
      stage: 'login',
      cause: `AWS did not accept the credentials from ${caller}. ${said}`,
      remedy: 'Renew or correct them.',
    });
  }
  if (status === 401 || status === 403 || /^(AccessDenied|UnauthorizedOperation|AuthException)/.test(code)) {
    return as({
      code: 'aws-denied',
      stage: 'login',
      cause: `The credentials from ${caller} are not allowed ${action}. ${said}`,
      remedy: `Allow ${action} in their IAM policy. The guide "AWS" has a policy for each way.`,
    });
  }
  const transient = isPassing(refusal);
  return as({
    code: 'aws-refused',
    stage: 'connect',
    cause: `${action} failed. ${said}`,
    remedy: transient ? 'Try again, or raise connect_timeout.' : 'Check the settings that the message names.',
    transient,
  });
}

/** An instance that is not there yet may be by the next try. */
export function noInstance(block: string, setting: string, cause: string, remedy: string): JumphostError {
  return new JumphostError({
    code: 'aws-instance',
    stage: 'resolve',
    cause,
    remedy: `${remedy} If it is still starting, raise connect_timeout.`,
    bastionSetting: [block, setting],
    transient: true,
  });
}

export function awsUnreachable(cause: string, transient = true): Problem {
  return {
    code: 'aws-unreachable',
    stage: 'connect',
    cause,
    remedy:
      'Check the region, and that this machine reaches AWS. Behind a proxy, set HTTPS_PROXY, and name its ' +
      'certificate authority in custom_ca_bundle or AWS_CA_BUNDLE.',
    transient,
  };
}
