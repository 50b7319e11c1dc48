// A sample of `npm run verdicts:aws`, and the endpoints of every region by the AWS CLI's own rules.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { awsCli } from '../../../scripts/tools/aws.ts';
import { endpointOf } from '../../../src/legs/aws/endpoints.ts';
import { Profiles } from '../../../src/legs/aws/profiles.ts';
import { compareAwsVerdicts, generateCase } from '../../support/aws-verdicts/compare.ts';
import { DISAGREEMENTS } from '../../support/aws-verdicts/set-ups.ts';
import { output, ROOT, scratchFolder } from '../../support/index.ts';

test('generated set-ups sign as the AWS CLI does, toward the same servers', async () => {
  const cases = Array.from({ length: 12 }, (_, index) => generateCase(1, index));

  const { counts, faults } = await compareAwsVerdicts(cases);

  expect(faults).toEqual([]);
  expect(counts['same as the AWS CLI']).toBeGreaterThan(6);
});

test('the guide lists each generated case in which the AWS CLI and hashicorp/aws disagree', () => {
  const guide = readFileSync(join(ROOT, 'docs/guides/aws.md'), 'utf8');

  expect(Object.keys(DISAGREEMENTS).filter((row) => !guide.includes(`| ${row} |`))).toEqual([]);
});

/** Applies the rules that the AWS CLI ships with. It makes no client and no request. */
const LIST_ENDPOINTS = `
import itertools, json, awscli
from botocore.endpoint_provider import EndpointProvider
from botocore.loaders import Loader
loader, rows = Loader(), []
partitions = loader.load_data('partitions')
regions = [name for one in partitions['partitions'] for name in one['regions'] if 'global' not in name]
for service in ['ssm', 'ec2', 'ec2-instance-connect', 'sts']:
    rules = EndpointProvider(loader.load_service_model(service, 'endpoint-rule-set-1'), partitions)
    for region, fips, dual in itertools.product(regions, [False, True], [False, True]):
        url = rules.resolve_endpoint(Region=region, UseFIPS=fips, UseDualStack=dual).url
        rows.append([service, region, fips, dual, url])
print(json.dumps(rows))`;

test("each service's endpoint is the AWS CLI's in every region, with and without FIPS and dual-stack", async () => {
  const python = join(dirname((await awsCli()).file), 'python');
  const theirs = JSON.parse(await output([python, '-c', LIST_ENDPOINTS], { env: { HOME: scratchFolder() } }));
  const profiles = new Profiles({ configFiles: [], credentialsFiles: [], env: {} });

  const ours = theirs.map(([service, region, fips, dual]) => {
    const env = { AWS_USE_FIPS_ENDPOINT: String(fips), AWS_USE_DUALSTACK_ENDPOINT: String(dual) };
    return [service, region, fips, dual, endpointOf(service, region, env, profiles).origin];
  });

  expect(ours).toEqual(theirs);
  expect(ours.map(([, region]) => region)).toEqual(
    expect.arrayContaining(['us-gov-west-1', 'eu-isoe-west-1', 'us-isof-south-1']),
  );
});
