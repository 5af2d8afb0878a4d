use super::*;

const PART: Part = Part::Controller;
const PATIENCE: Duration = Duration::from_secs(30);

/// Runs a shell script as a part, and returns once it has printed a line.
async fn start(script: &str) -> (tempfile::TempDir, Layout, Process) {
    let dir = tempfile::tempdir().unwrap();
    let layout = Layout::new(dir.path());
    fs::create_dir(layout.logs()).unwrap();
    fs::create_dir(layout.run()).unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    let process = Process::spawn(&layout, PART, command).unwrap();
    assert!(until(PATIENCE, || fs::read(layout.log(PART)).unwrap().ends_with(b"\n")).await);
    (dir, layout, process)
}

#[tokio::test]
async fn kill_ends_a_part_and_its_children() {
    let (_dir, layout, process) = start("sleep 60 & echo up; wait").await;
    assert_eq!(fs::read_to_string(layout.pid_file(PART)).unwrap(), format!("{}\n", process.pid));
    assert_eq!(process.group().count(), 2);
    kill(&layout, PART).await.unwrap();
    assert_eq!(process.group().count(), 0);
    assert!(!layout.pid_file(PART).exists());
}

#[tokio::test]
async fn kill_finds_the_children_of_a_part_that_died() {
    let (_dir, layout, process) = start("sleep 60 & echo up").await;
    assert!(until(PATIENCE, || !process.is_running() && process.group().any(|pid| process.has_marked(pid))).await);
    kill(&layout, PART).await.unwrap();
    assert_eq!(process.group().count(), 0);
}

#[tokio::test]
async fn a_stale_record_never_gets_the_new_owner_of_its_id_signalled() {
    let (_dir, layout, stranger) = start("echo up; exec sleep 60").await;
    let id_reused = Process { started: stranger.started - 1, mark: !stranger.mark, ..stranger.clone() };
    let rebooted = Process { boot: "an earlier one".to_owned(), ..stranger.clone() };
    assert!(id_reused.terminate(PATIENCE).await.unwrap());
    for stale in [id_reused, rebooted] {
        write_private(&record_file(&layout, PART), serde_json::to_vec(&stale).unwrap()).unwrap();
        assert!(Process::running(&layout, PART).is_none());
        kill(&layout, PART).await.unwrap();
        assert!(stranger.is_running());
    }
    assert!(stranger.terminate(PATIENCE).await.unwrap());
}

#[tokio::test]
async fn terminate_reports_a_part_that_ignores_it() {
    let (_dir, layout, process) = start("trap '' TERM; echo up; sleep 60").await;
    assert!(!process.terminate(Duration::from_millis(100)).await.unwrap());
    kill(&layout, PART).await.unwrap();
}

#[tokio::test]
async fn last_words_are_the_last_line_with_text() {
    let (_dir, layout, process) = start("seq 5000; echo 'no such flag' >&2; echo").await;
    assert!(until(PATIENCE, || !process.is_running()).await);
    assert!(last_words(&layout, PART).ends_with("controller.log ends with: no such flag"));
}

#[test]
fn a_zombie_is_dead_once_its_other_threads_are() {
    let stat =
        |state, threads| Stat::parse(&format!("7 (a) b) {state} 1 42 3 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 99 0"));
    assert_eq!(stat('S', 1), Some(Stat { alive: true, group: 42, started: 99 }));
    assert!(stat('Z', 4).unwrap().alive);
    assert!(!stat('Z', 1).unwrap().alive);
}
