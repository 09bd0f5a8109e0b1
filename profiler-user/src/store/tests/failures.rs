use super::*;
use crate::store::StoreError;

#[test]
fn after_a_kill_an_open_episode_lasts_as_long_as_it_was_known_to() {
    let directory = TempDir::new().unwrap();
    let mut run = Run::new(directory.path());
    run.pass(idle());
    run.hold();
    (0..3).for_each(|_| _ = run.pass(samples::occupancy()));
    run.commit();
    let state = |history_reader: &HistoryReader| {
        let episodes = episodes(history_reader).into_iter();
        Vec::from_iter(episodes.map(|episode| (episode.ending, episode.duration_ns / MILLISECOND)))
    };
    assert_eq!(state(&run.history_reader), [(None, 3250)]);
    let in_use = HistoryReader::open(directory.path());
    assert!(matches!(in_use, Err(StoreError::InUse(_))));

    let cut = (Some(Ending::Lost), 3250);
    let killed = snapshot(directory.path());
    assert_eq!(state(&HistoryReader::open(killed.path()).unwrap()), [cut]);

    // The next run finds the hold again, under the same id.
    let killed = snapshot(directory.path());
    let mut next = Run::with(options(killed.path()), run.now_ns + 60 * SECOND);
    next.pass(idle());
    next.hold();
    next.commit();
    assert_eq!(state(&next.history_reader), [(None, 250), cut]);
    let stored = episodes(&next.history_reader);
    assert_ne!(stored[0].id, stored[1].id);
    let jvms = summary(&next.history_reader).jvms;
    assert_eq!(
        (jvms.len(), jvms[0].gaps, jvms[0].observed_ns),
        (1, 1, 5 * SECOND)
    );
    let gaps = replay(&next.history_reader).into_iter();
    let gaps =
        gaps.filter(|event| matches!(event, Event::Lost(loss) if loss.stage == LossStage::Gap));
    assert_eq!(gaps.count(), 1);
}

#[test]
fn another_process_with_the_same_id_is_another_jvm() {
    let directory = TempDir::new().unwrap();
    let now_ns = Run::new(directory.path()).stop();
    let other = Jvm {
        start_time: Some(time(now_ns)),
        ..jvm(PID)
    };
    let mut run = Run::attached_to(other.clone(), options(directory.path()), now_ns + SECOND);
    run.commit();
    assert_eq!(summary(&run.history_reader).jvms.len(), 2);
    let ending = [Event::Detached { pid: PID }, Event::Attached(other.into())];
    assert!(replay(&run.history_reader).ends_with(&ending));
}

#[test]
fn a_damaged_file_is_set_aside_and_a_new_one_starts() {
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| *bytes = b"not a database".to_vec(),
        |bytes| bytes.truncate(5000),
        |bytes| {
            bytes[4096..]
                .iter_mut()
                .step_by(97)
                .for_each(|byte| *byte ^= 0x55)
        },
    ];
    for damage in damages {
        let directory = TempDir::new().unwrap();
        let mut run = Run::new(directory.path());
        run.pin(MILLISECOND);
        let now_ns = run.stop();
        let path = file::path(directory.path());
        let mut bytes = fs::read(&path).unwrap();
        damage(&mut bytes);
        fs::write(&path, &bytes).unwrap();
        let error = HistoryReader::open(directory.path()).err().unwrap();
        assert!(matches!(error, StoreError::Damaged(..)), "{error}");

        let mut run = Run::with(options(directory.path()), now_ns + SECOND);
        run.pin(2 * MILLISECOND);
        run.commit();
        assert_eq!(episodes(&run.history_reader).len(), 1);
        let aside = fs::read(path.with_added_extension("damaged-1")).unwrap();
        // The first page holds redb's mark that the file is open.
        assert!(aside.len() == bytes.len() && aside.get(4096..) == bytes.get(4096..));
    }
}

#[test]
fn a_newer_store_is_left_untouched_and_explained() {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("history-v2.redb");
    fs::write(&path, "from the future").unwrap();
    let mut run = Run::new(directory.path());
    run.pin(MILLISECOND);
    run.commit();
    let newer = Some(StoreError::Newer(path.clone()));
    assert_eq!(
        run.history_reader
            .summarize(&HistoryFilter::default())
            .err(),
        newer
    );
    assert_eq!(HistoryReader::open(directory.path()).err(), newer);
    assert_eq!(files(directory.path()), [Path::new("history-v2.redb")]);
    assert_eq!(fs::read(path).unwrap(), b"from the future");
}

#[test]
fn while_nothing_can_be_written_a_bounded_backlog_waits_and_the_rest_is_a_loss() {
    let folder = TempDir::new().unwrap();
    let directory = folder.path().join("state");
    fs::write(&directory, "a file is in the way").unwrap();
    let mut run = Run::new(&directory);
    (0..3000).for_each(|_| run.pin(SECOND));
    (0..3).for_each(|_| _ = run.pass(starved()));
    run.commit();
    let result = run.history_reader.summarize(&HistoryFilter::default());
    assert!(matches!(result, Err(StoreError::Failed(..))), "{result:?}");

    fs::remove_file(&directory).unwrap();
    run.commit();
    let stored = summary(&run.history_reader);
    assert_eq!(
        (episodes(&run.history_reader).len(), stored.lost),
        (2048, 952)
    );
    assert_eq!(
        (stored.diagnoses.len(), stored.jvms[0].observed_ns),
        (1, 3 * SECOND)
    );
}

#[test]
fn a_panic_is_no_sign_of_damage() {
    let fault = crate::store::error::catch_panic::<()>(|| panic!("a bug")).unwrap_err();
    assert!(matches!(fault.at(Path::new("")), StoreError::Unusable(..)));
}

#[test]
fn records_of_a_newer_pinwatch_are_skipped_and_the_file_is_kept() {
    use crate::store::entry::EntryTable;
    use redb::ReadableTable;

    let directory = TempDir::new().unwrap();
    let mut run = Run::new(directory.path());
    run.pass(samples::occupancy());
    run.pin(SECOND);
    let now_ns = run.stop();
    {
        let database = file::create(&file::path(directory.path()), u64::MAX).unwrap();
        let transaction = database.begin_write().unwrap();
        let watch = transaction
            .open_table(crate::store::tables::WATCHES)
            .unwrap()
            .first()
            .unwrap()
            .unwrap()
            .0
            .value();
        // An empty message in field 15.
        let row = (watch, now_ns - 1, now_ns, &b"\x7a\x00"[..]);
        for kind in EntryTable::CLOSED.into_iter().chain([EntryTable::Open]) {
            transaction
                .open_table(kind.table())
                .unwrap()
                .insert((now_ns, 1), row)
                .unwrap();
        }
        transaction.commit().unwrap();
    }
    let run = Run::with(options(directory.path()), now_ns + SECOND);
    assert_eq!(files(directory.path()), [Path::new("history-v1.redb")]);
    assert_eq!(episodes(&run.history_reader).len(), 1);
    assert_eq!(summary(&run.history_reader).jvms[0].observed_ns, SECOND);
    assert!(
        replay(&run.history_reader)
            .iter()
            .any(|event| matches!(event, Event::Episode(_)))
    );
}
