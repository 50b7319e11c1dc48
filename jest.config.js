export default {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.[jt]s'],
  transform: { '\\.[jt]s$': ['@swc/jest', { jsc: { parser: { syntax: 'typescript' }, target: 'es2023' } }] },
  // That package has only ES modules.
  transformIgnorePatterns: ['/node_modules/(?!@exodus/bytes/)'],
  setupFilesAfterEnv: ['<rootDir>/test/support/jest-hooks.ts'],
  testSequencer: '<rootDir>/test/support/jest-sequencer.js',
  // One more than CI has cores, since tests spend a good part of their time waiting.
  maxWorkers: 3,
  testTimeout: 180_000,
};
