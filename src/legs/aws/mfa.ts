import { HOW_TO_BE_ASKED, MOST_TRIES, TRY_AGAIN } from '../../model/questions.ts';
import { printable } from '../../system/printable.ts';
import { asArgument, assume, type AwsCredentials, type AwsCredentialSearch } from './credential-services.ts';
import { AwsRefused, noCredentials } from './problems.ts';
import type { Section } from './profiles.ts';
import type { Role } from './roles.ts';

/** STS has no code of its own for this. */
const WRONG_CODE = /MultiFactorAuthentication|tokenCode/i;

/** Assumes the role of a profile that has `mfa_serial`. Only a person is asked: `SSH_ASKPASS` may print an SSH password. */
export async function assumeWithMfa(
  role: Role,
  caller: AwsCredentials,
  profile: Section,
  search: AwsCredentialSearch,
): Promise<AwsCredentials> {
  const { person, attempt } = search;
  const serial = profile.get('mfa_serial') ?? '';
  const lacking = (why: string): Error =>
    noCredentials(
      `The ${profile.describe('mfa_serial')} needs an MFA code, and ${why}.`,
      `${HOW_TO_BE_ASKED} Or run Terraform after: eval "$(aws configure export-credentials --profile ${asArgument(profile.name)} --format env)", and leave \`profile\` out.`,
    );
  if (!person.hasTerminal) throw lacking('there is no terminal to ask in');
  for (let tries = 1; tries <= MOST_TRIES; tries++) {
    const prompt = `${tries > 1 ? TRY_AGAIN : ''}Enter MFA code for ${printable(serial)}: `;
    const answer = await person.askInTerminal(prompt, attempt);
    if ('lacking' in answer) throw lacking(answer.lacking);
    // Apps show a code in two groups. Anything else may be a password that was meant for another question.
    const code = answer.text.replaceAll(' ', '');
    if (!/^\d{6}$/.test(code)) continue;
    try {
      return await assume({ ...role, mfa: { serial, code } }, caller, search);
    } catch (error) {
      if (!(error instanceof AwsRefused && WRONG_CODE.test(error.refusal.message))) throw error;
    }
  }
  throw noCredentials(
    `The ${profile.describe('mfa_serial')} needs an MFA code, and none of ${MOST_TRIES} was accepted.`,
    'Check that it names the device that shows the codes. AWS takes each code only once, so wait for the next.',
  );
}
