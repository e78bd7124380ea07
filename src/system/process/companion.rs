//! A child that lives as long as a pipe from cq, which the system closes however cq ends.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use crate::domain::text;
use crate::error::{Context, Result};

#[derive(Debug)]
pub struct Companion {
    _pipe: std::io::PipeWriter,
    ending: Arc<OnceLock<String>>,
}

impl Companion {
    /// Starts `command`, which must exit when its stdin ends, and does not wait for it.
    pub fn start(mut command: Command) -> Result<Self> {
        let program = command.get_program().to_string_lossy().into_owned();
        let (stdin, pipe) = std::io::pipe()?;
        // In its own group it outlasts a Ctrl-C, after which cq still has work to save.
        command.stdin(stdin).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
        let mut child = command.spawn().context(|| format!("cannot start `{program}`"))?;
        let mut stderr = child.stderr.take().expect("stderr was piped");
        let ending = Arc::new(OnceLock::new());
        let report = Arc::clone(&ending);
        std::thread::Builder::new().spawn(move || {
            let mut said = Vec::new();
            let status = (stderr.by_ref().take(2000).read_to_end(&mut said))
                .and_then(|_| std::io::copy(&mut stderr, &mut std::io::sink()))
                .and_then(|_| child.wait());
            let said = text::one_line(&String::from_utf8_lossy(&said), 300);
            report.get_or_init(|| match status {
                _ if !said.is_empty() => said,
                Ok(status) => format!("it ended with {status}"),
                Err(error) => error.to_string(),
            });
        })?;
        Ok(Self { _pipe: pipe, ending })
    }

    /// Why it is no longer running, in its own words if it left any.
    pub fn ending(&self) -> Option<&str> {
        self.ending.get().map(String::as_str)
    }
}
