"""The `SeededMaps` intervention in Rust: the keys of every `HashMap` follow from a seed.

The standard library asks `getrandom` for 16 bytes of keys, through a weak symbol that a program may
define. Other requests, such as a generator's, still get real entropy.
"""

from flakebot.runners.compiled.edits import MAP_SEED

SEEDED_KEYS = f"""
#[allow(unsafe_code, warnings)]
mod flakebot_maps {{
    unsafe extern "C" {{
        fn getentropy(to: *mut u8, size: usize) -> i32;
    }}
    #[unsafe(no_mangle)]
    pub unsafe extern "C" fn getrandom(to: *mut u8, size: usize, _flags: u32) -> isize {{
        let size = size.min(256);
        match ::std::env::var("{MAP_SEED}").ok().and_then(|seed| seed.parse::<u128>().ok()) {{
            Some(seed) if size == 16 => to.copy_from(seed.to_le_bytes().as_ptr(), 16),
            _ if getentropy(to, size) != 0 => return -1,
            _ => (),
        }}
        size as isize
    }}
}}
"""


def with_seeded_maps(main_file: str, text: str) -> dict[str, str]:
    return {main_file: text + SEEDED_KEYS}
