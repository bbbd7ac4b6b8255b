//! Any text as a policy: a refusal names an error, and a final comment changes nothing.

#![no_main]

use crawlgate::{Policy, PolicyError, Severity};

libfuzzer_sys::fuzz_target!(|text: &str| {
    // This key would open whatever file the fuzzer names. The `list` target covers it.
    if text.contains("paths_file") {
        return;
    }
    match text.parse::<Policy>() {
        Ok(policy) => {
            let commented: Policy = format!("{text}\n# comment\n").parse().unwrap();
            let outcome = |policy: &Policy| {
                let verdict = policy.verdict("https://example.org/a/b.pdf?q", "Googlebot").ok();
                let verdict = verdict.map(|it| (it.indexing(), it.tags().collect::<String>()));
                (verdict, policy.robots_txt("example.org").map(str::to_owned))
            };
            assert_eq!(outcome(&policy), outcome(&commented));
        }
        Err(PolicyError::Refused(refusal)) => {
            assert!(refusal.diagnostics().iter().any(|it| it.severity() == Severity::Error));
        }
        Err(error) => panic!("{error}"),
    }
});
