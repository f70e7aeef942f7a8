/// Implements `Debug` with the type's name and the listed fields, for a type that also holds closures or secrets.
macro_rules! debug {
    ($name:ident $(<$($generic:tt),*>)? $(, $field:ident)*) => {
        impl$(<$($generic),*>)? std::fmt::Debug for $name$(<$($generic),*>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name))$(.field(stringify!($field), &self.$field))*.finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use debug;
