//! The latest of what a guest wrote to its serial port.

use std::collections::VecDeque;

use bytes::Bytes;
use futures::{Stream, stream};
use tokio::sync::watch;

/// Older output is dropped, as a kubelet drops it when it rotates a log.
const KEPT: usize = 1 << 20;

/// The guest's end. Dropping it ends the log.
pub struct Recorder(watch::Sender<Tail>);

#[derive(Clone)]
pub struct Log(watch::Receiver<Tail>);

/// Which part of a log is wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    pub follow: bool,
    pub tail_lines: Option<usize>,
    pub limit_bytes: Option<usize>,
}

/// Positions count from the guest's first byte, so they stay valid when old output is dropped.
#[derive(Default)]
struct Tail {
    bytes: VecDeque<u8>,
    dropped: usize,
}

pub fn new() -> (Recorder, Log) {
    let (sender, receiver) = watch::channel(Tail::default());
    (Recorder(sender), Log(receiver))
}

impl Recorder {
    pub fn record(&self, bytes: &[u8]) {
        self.0.send_modify(|tail| tail.push(bytes));
    }
}

impl Log {
    /// A follower never holds the guest up: one that falls behind misses what was dropped meanwhile.
    pub fn read(self, selection: Selection) -> impl Stream<Item = Bytes> {
        let start = selection.tail_lines.map_or(0, |lines| self.0.borrow().start_of_last(lines));
        let first = (self.0, start, selection.limit_bytes.unwrap_or(usize::MAX));
        stream::unfold(first, move |(mut tail, position, allowed)| async move {
            if allowed == 0 {
                return None;
            }
            if selection.follow {
                tail.wait_for(|tail| tail.end() > position).await.ok()?;
            }
            let (bytes, end) = {
                let tail = tail.borrow();
                (tail.since(position, allowed), tail.end())
            };
            let allowed = if selection.follow { allowed - bytes.len() } else { 0 };
            Some((bytes, (tail, end, allowed)))
        })
    }
}

impl Tail {
    fn push(&mut self, bytes: &[u8]) {
        let excess = (self.bytes.len() + bytes.len()).saturating_sub(KEPT);
        let of_old = excess.min(self.bytes.len());
        self.bytes.drain(..of_old);
        self.bytes.extend(&bytes[excess - of_old..]);
        self.dropped += excess;
    }

    fn end(&self) -> usize {
        self.dropped + self.bytes.len()
    }

    fn since(&self, position: usize, most: usize) -> Bytes {
        self.bytes.range(position.saturating_sub(self.dropped)..).take(most).copied().collect()
    }

    /// An unfinished line counts as one.
    fn start_of_last(&self, lines: usize) -> usize {
        let Some(skipped) = lines.checked_sub(1) else { return self.end() };
        let mut breaks = self.bytes.iter().enumerate().rev().skip(1).filter(|(_, byte)| **byte == b'\n');
        self.dropped + breaks.nth(skipped).map_or(0, |(index, _)| index + 1)
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};

    use super::*;

    async fn read(log: &Log, selection: Selection) -> Vec<u8> {
        log.clone().read(selection).collect::<Vec<_>>().await.concat()
    }

    #[tokio::test]
    async fn lines_are_counted_from_the_end_and_bytes_from_there_on() {
        let cases = [
            ("a\nb\nc\n", None, None, "a\nb\nc\n"),
            ("a\nb\nc\n", Some(2), None, "b\nc\n"),
            ("a\nb\nc", Some(1), None, "c"),
            ("a\nb\n", Some(0), None, ""),
            ("a\nb\n", Some(9), None, "a\nb\n"),
            ("a\nb\nc\n", Some(2), Some(3), "b\nc"),
            ("", Some(1), Some(1), ""),
        ];
        for (written, tail_lines, limit_bytes, wanted) in cases {
            let (recorder, log) = new();
            recorder.record(written.as_bytes());
            assert_eq!(read(&log, Selection { follow: false, tail_lines, limit_bytes }).await, wanted.as_bytes());
        }
    }

    #[tokio::test]
    async fn only_the_latest_output_is_kept() {
        let written: Vec<u8> = (0..=250).cycle().take(3 * KEPT).collect();
        for piece in [1000, 2 * KEPT] {
            let (recorder, log) = new();
            written.chunks(piece).for_each(|bytes| recorder.record(bytes));
            assert!(read(&log, Selection::default()).await == written[2 * KEPT..]);
            assert!(log.0.borrow().bytes.capacity() <= 2 * KEPT);
        }
    }

    #[tokio::test]
    async fn a_follower_reads_on_until_its_limit_or_the_guests_end() {
        let (recorder, log) = new();
        let follow = Selection { follow: true, ..Selection::default() };
        let mut follower = Box::pin(log.clone().read(follow));
        recorder.record(b"one");
        assert_eq!(follower.next().await.unwrap(), "one");
        assert!(follower.next().now_or_never().is_none());
        recorder.record(b"two");
        assert_eq!(read(&log, Selection { limit_bytes: Some(4), ..follow }).await, b"onet");
        drop(recorder);
        assert_eq!(follower.collect::<Vec<_>>().await, ["two"]);
    }
}
