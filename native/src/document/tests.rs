use proptest::collection::vec;
use proptest::prelude::*;

use super::reshape::{Branches, project, splice};
use super::*;
use crate::testing::seeded;

/// Generates compact JSON, as orjson prints it.
fn values() -> impl Strategy<Value = String> {
    let leaf =
        r#"null|true|false|-?[1-9][0-9]{0,8}|[1-9]\.[1-9]|"([a,\]}é]|\\[n"\\]|\\u0001){0,12}""#;
    leaf.prop_recursive(3, 30, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(|all| format!("[{}]", all.join(","))),
            objects(inner)
        ]
    })
}

fn objects(values: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    prop::collection::btree_map(r#"[abc]|\\""#, values, 0..4).prop_map(|fields| {
        let members: Vec<_> =
            fields.iter().map(|(name, value)| format!(r#""{name}":{value}"#)).collect();
        format!("{{{}}}", members.join(","))
    })
}

fn json(text: &str) -> Node<'_> {
    Node { kind: kind::JSON, bytes: text.as_bytes() }
}

fn in_bson<T>(text: &str, work: impl FnOnce(Node) -> T) -> T {
    let mut bytes = vec![];
    let kind = bson::write(&mut bytes, json(text), 0).unwrap();
    work(Node { kind, bytes: &bytes })
}

fn printed(node: Node) -> String {
    let mut out = vec![];
    print::print(&mut out, node, 0).unwrap();
    String::from_utf8(out).unwrap()
}

fn printed_body(body: Result<Vec<u8>>) -> String {
    printed(Node::of_body(&body.unwrap()).unwrap())
}

#[test]
fn a_container_ends_at_its_own_bracket_wherever_its_escapes_fall() {
    for padding in 0..70 {
        for tricky in [r#"\"]"#, r"\\", r#"\\\"}"#, r"[{\\\\", r#"\"\"\n"#] {
            let inner = format!(r#"["{}{tricky}",{{"{tricky}":[]}}]"#, "é".repeat(padding / 2));
            let inner = format!("[{}{inner}]", ["", "10,"][padding % 2]);
            let text = format!(r#"{{"a":{inner},"b":["]"]}}"#);
            assert_eq!(json(&text).field(b"a").unwrap().bytes, inner.as_bytes());
            assert_eq!(json(&text).field(b"b").unwrap().bytes, br#"["]"]"#);
        }
    }
}

#[test]
fn a_splice_keeps_the_order_of_the_fields() {
    let (old, changed) = (r#"{"a":1,"b":2,"c":3,"d":4}"#, r#"{"z":9,"c":[]}"#);
    let spliced = splice(json(old), &[b"a", b"c", b"z"], json(changed));
    assert_eq!(printed_body(spliced), r#"{"b":2,"c":[],"d":4,"z":9}"#);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn both_encodings_give_the_same_text_and_key(text in values()) {
        prop_assert_eq!(&in_bson(&text, printed), &text);
        let mut key = key::of(json(&text)).unwrap();
        prop_assert_eq!(&in_bson(&text, |node| key::of(node).unwrap()), &key);
        for is_inverted in [false, true] {
            prop_assert_eq!(key::length(&key.repeat(2), is_inverted), Some(key.len()));
            key::invert(&mut key);
        }
    }

    #[test]
    fn both_encodings_are_reshaped_alike(
        text in objects(values()),
        changed in objects(values()),
        path in "[abc](\\.[abc]){0,2}",
        including: bool,
    ) {
        let mut paths = Branches::default();
        paths.add(paths::split(&path));
        let projected = |node: Node| printed_body(project(node, &paths, including));
        prop_assert_eq!(in_bson(&text, projected), projected(json(&text)));
        let spliced = |node: Node| splice(node, &[b"a", b"\""], json(&changed)).unwrap();
        prop_assert_eq!(in_bson(&text, spliced), spliced(json(&text)));
    }

    #[test]
    fn any_bytes_are_read_without_a_panic(kind in 0..0x22u8, bytes in vec(prop::sample::select(&b"\0\0\0\x01\x02\x03\x05\x0b\x20{}[]\",:\\u9-"[..]), 0..40)) {
        let node = Node { kind, bytes: &bytes };
        let key = key::of(node).unwrap();
        prop_assert!(!key.is_empty() && print::print(&mut vec![], node, 0).is_ok());
        prop_assert!(bson::write(&mut vec![], node, 0).is_ok() && splice(node, &[b""], node).is_ok());
        prop_assert!(key::length(&bytes, false).is_none_or(|length| length <= bytes.len()));
    }
}
