/**
 * Node's flags for a test's process. It ends too soon for most of what V8 optimises to pay, and optimising took a third
 * or more of its CPU time. With this, only the hottest code is optimised. Later versions of Node do not have the flag.
 */
export const SHORT_RUN_FLAGS = process.versions.node.startsWith('20.') ? ['--interrupt-budget=1000000'] : [];
